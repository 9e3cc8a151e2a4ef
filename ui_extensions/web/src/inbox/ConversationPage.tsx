/** One conversation of a chat, which a person can take, write in, and give back. */

import { Alert, Anchor, Button, Group, Paper, Stack, Text, Textarea } from "@mantine/core";
import { randomId, useSessionStorage } from "@mantine/hooks";
import { IconInbox } from "@tabler/icons-react";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { Link, useParams } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body, type Schemas } from "@/api/client";
import { useMay, useMe } from "@/api/permissions";
import { ErrorAlert, Loaded } from "@/parts/Loaded";
import { Markdown } from "@/parts/Markdown";
import { Page } from "@/parts/Page";
import { Ago } from "@/parts/time";

import { StateBadge, visitorName } from "./conversations";

type Conversation = Schemas["InboxConversation"];

const REFRESH_MS = 1_500;
const PROGRESS = { writing: "Writing…", waiting: "Waiting for a decision…", done: "", failed: "" };

export function Message({ message, visitor }: { message: Schemas["MessageDocument"]; visitor: string }) {
  const { role, status = "done", text, by, run_id, attachments = [], citations = [], created_at } = message;
  if (role === "notice")
    return (
      <Text size="xs" c="dimmed" ta="center">
        {text} {by && `(${by})`}
      </Text>
    );
  const speaker = { user: visitor, assistant: "The workflow", person: by }[role];
  return (
    <Paper
      withBorder
      p="sm"
      maw="88%"
      bg={role === "user" ? undefined : "var(--mantine-primary-color-light)"}
      style={{ alignSelf: role === "user" ? "start" : "end", overflowWrap: "anywhere" }}
    >
      <Text size="xs" c="dimmed">
        {speaker} · <Ago at={created_at} />
        {run_id && (
          <Anchor component={Link} to={addresses.run(run_id)} inherit ml="xs">
            {status === "failed" ? "See why it failed" : "Run"}
          </Anchor>
        )}
      </Text>
      {role === "user" ? (
        <Text size="sm" dir="auto" style={{ whiteSpace: "pre-wrap" }}>
          {text}
        </Text>
      ) : (
        <Markdown>{text || PROGRESS[status]}</Markdown>
      )}
      {attachments.map(({ file, name }, index) => (
        <Anchor
          key={index}
          href={`/api/files/${file}?${new URLSearchParams({ name })}`}
          size="sm"
          display="block"
        >
          {name}
        </Anchor>
      ))}
      {citations.map(({ number, document, page, text: passage }) => (
        <Text key={number} component="details" size="xs" style={{ whiteSpace: "pre-wrap" }}>
          <summary>{`[${number}] ${document}${page ? `, page ${page}` : ""}`}</summary>
          {passage}
        </Text>
      ))}
    </Paper>
  );
}

function Controls({ conversation: { id, state, taken_by } }: { conversation: Conversation }) {
  const me = useMe().name;
  const queryClient = useQueryClient();
  const [text, setText] = useSessionStorage({ key: `conversation ${id} ${me}`, defaultValue: "" });
  // It stays the same until the text changes, so sending again after a lost reply adds no second message.
  const [messageId, setMessageId] = useState(() => randomId());
  const params = { path: { id } };
  const act = useMutation({
    mutationFn: (request: () => Promise<{ data?: Conversation }>) => body(request()),
    meta: { showsError: true },
    onSettled: () => queryClient.invalidateQueries({ queryKey: ["conversations"] }),
  });
  const write = (next: string) => {
    setText(next);
    setMessageId(randomId());
  };
  const take = () =>
    act.mutate(() => api.POST("/api/conversations/{id}/take", { params, body: { from_other: !!taken_by } }));
  const giveBack = () => act.mutate(() => api.POST("/api/conversations/{id}/give-back", { params }));
  const send = () => {
    if (!text.trim() || act.isPending) return;
    act.mutate(
      () => api.POST("/api/conversations/{id}/messages", { params, body: { id: messageId, text } }),
      {
        onSuccess: () => write(""),
      },
    );
  };
  return (
    <Stack gap="xs">
      <ErrorAlert error={act.error} />
      {taken_by === me && (
        <Textarea
          label="Your message"
          description="The visitor sees it at once, without your name. Shift+Enter begins a new line."
          autosize
          minRows={2}
          maxRows={10}
          readOnly={act.isPending}
          value={text}
          onChange={(event) => write(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            send();
          }}
        />
      )}
      <Group justify="flex-end" gap="xs">
        {state !== "agent" && (
          <Button variant="default" onClick={giveBack}>
            Give back to the workflow
          </Button>
        )}
        {taken_by === me ? (
          <Button onClick={send} loading={act.isPending}>
            Send
          </Button>
        ) : (
          <Button onClick={take}>{taken_by ? `Take it from ${taken_by}` : "Take the conversation"}</Button>
        )}
      </Group>
    </Stack>
  );
}

function Transcript({ conversation }: { conversation: Conversation }) {
  const { messages, reason } = conversation;
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (messages.length) end.current?.scrollIntoView({ block: "nearest" });
  }, [messages.length]);
  return (
    <Stack>
      <Group gap="xs">
        <StateBadge conversation={conversation} />
      </Group>
      {reason && (
        <Alert p="xs" title="Why the workflow asked for a person" style={{ overflowWrap: "anywhere" }}>
          {reason}
        </Alert>
      )}
      <Stack role="log" aria-label="Conversation" gap="xs">
        {messages.map((message) => (
          <Message key={message.id} message={message} visitor={visitorName(conversation)} />
        ))}
      </Stack>
      {useMay()("decisions") && <Controls conversation={conversation} />}
      <div ref={end} />
    </Stack>
  );
}

export function ConversationPage() {
  const id = useParams().id!;
  const query = useQuery({
    queryKey: ["conversations", "one", id],
    queryFn: () => body(api.GET("/api/conversations/{id}", { params: { path: { id } } })),
    refetchInterval: ({ state }) => state.data !== undefined && REFRESH_MS,
  });
  return (
    <Page
      title={query.data ? `${visitorName(query.data)} in ${query.data.workflow}` : "Conversation"}
      width={820}
      actions={
        <Button component={Link} to="/inbox" variant="default" leftSection={<IconInbox size={16} />}>
          Inbox
        </Button>
      }
    >
      <Loaded query={query}>{(conversation) => <Transcript key={id} conversation={conversation} />}</Loaded>
    </Page>
  );
}
