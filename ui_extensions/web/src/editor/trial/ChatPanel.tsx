/** The editor's chat. Each message goes to the draft as it is then, and each reply links to its run. */

import { Button, Checkbox, Group, Stack, Text, Textarea, Title } from "@mantine/core";
import { randomId, useSessionStorage } from "@mantine/hooks";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";

import { api, body, type Schemas } from "@/api/client";
import type { Definition } from "@/api/definition";
import { useMe } from "@/api/permissions";
import { fieldsOf } from "@/forms/values";
import { Message } from "@/inbox/ConversationPage";
import { ErrorAlert } from "@/parts/Loaded";

import classes from "../Editor.module.css";
import { checkAllFinished, useSession } from "../state/session";
import { usePins } from "./pins";

const WRITING_MS = 250;
const IDLE_MS = 3_000;

/** `version` is that of the last message. A conversation without one has not begun. */
type Chat = { id: string; version?: number };

const newId = () => `${randomId("")}${randomId("")}`;

export function isChat({ nodes = [] }: Definition): boolean {
  return nodes.some(
    ({ starts_on }) => Array.isArray(starts_on) && starts_on.some((each) => fieldsOf(each).kind === "chat"),
  );
}

function refreshMs(conversation?: Schemas["ConversationDocument"]) {
  return conversation?.messages.some(({ status }) => status === "writing") ? WRITING_MS : IDLE_MS;
}

export function ChatPanel() {
  const session = useSession();
  const { name, draft } = session;
  const queryClient = useQueryClient();
  const pins = usePins(name).data ?? [];
  // Kept for the tab, so that it is still there after a visit to a reply's run.
  const [chat, setChat] = useSessionStorage<Chat>({
    key: `chat ${name} ${useMe().name}`,
    defaultValue: { id: newId() },
    getInitialValueInEffect: false,
  });
  // The id stays the same until the text changes, so sending again after a lost reply starts no second run.
  const [message, setMessage] = useState({ id: newId(), text: "" });
  const [usesPins, setUsesPins] = useState(false);
  const path = { name, id: chat.id };
  const queryKey = ["draft conversation", chat.id];

  const { data: conversation, error } = useQuery({
    queryKey,
    queryFn: () =>
      body(
        api.GET("/api/workflows/{name}/conversations/{id}", {
          params: { path, query: { version: chat.version } },
        }),
      ),
    enabled: chat.version !== undefined,
    refetchInterval: ({ state }) => refreshMs(state.data),
  });

  const sending = useMutation({
    meta: { showsError: true },
    async mutationFn() {
      const version = await draft.storeVersion();
      const sent = { ...message, version, trial: usesPins && pins.length > 0 };
      const now = await body(
        api.POST("/api/workflows/{name}/conversations/{id}/messages", { params: { path }, body: sent }),
      );
      // A poll that began before the message would take it off the screen again.
      await queryClient.cancelQueries({ queryKey });
      queryClient.setQueryData(queryKey, now);
      setChat({ id: chat.id, version });
      setMessage({ id: newId(), text: "" });
    },
  });

  function send() {
    if (message.text.trim() && !sending.isPending && checkAllFinished(session)) sending.mutate();
  }

  const messages = conversation?.messages ?? [];
  const log = useRef<HTMLDivElement>(null);
  const written = `${messages.length} ${messages.at(-1)?.text.length}`;
  useEffect(() => {
    if (written) log.current?.scrollTo({ top: log.current.scrollHeight });
  }, [written]);

  return (
    <Stack component="aside" aria-label="Chat" className={classes.panel} gap="xs" p="md">
      <Group justify="space-between">
        <Title order={2} fz="md">
          Chat with the draft
        </Title>
        <Button
          size="compact-xs"
          variant="default"
          disabled={chat.version === undefined || sending.isPending}
          onClick={() => setChat({ id: newId() })}
        >
          New chat
        </Button>
      </Group>
      <Stack ref={log} role="log" aria-label="Conversation" gap="xs" flex={1} style={{ overflowY: "auto" }}>
        {messages.length === 0 && (
          <Text size="xs" c="dimmed">
            Each message starts a real run of the draft, with your latest edits. Nothing is published.
          </Text>
        )}
        {messages.map((each) => (
          <Message key={each.id} message={each} visitor="You" />
        ))}
      </Stack>
      <ErrorAlert error={sending.error ?? error} flex="none" />
      {pins.length > 0 && (
        <Checkbox
          radius="sm"
          label={`Use pinned outputs: ${pins.map(({ node }) => node).join(", ")}`}
          checked={usesPins}
          onChange={({ target }) => setUsesPins(target.checked)}
        />
      )}
      <Group gap="xs" align="end" wrap="nowrap">
        <Textarea
          aria-label="Message"
          placeholder="Write a message"
          flex={1}
          autosize
          maxRows={8}
          readOnly={sending.isPending}
          value={message.text}
          onChange={({ target }) => setMessage({ id: newId(), text: target.value })}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            send();
          }}
        />
        <Button loading={sending.isPending} onClick={send}>
          Send
        </Button>
      </Group>
    </Stack>
  );
}
