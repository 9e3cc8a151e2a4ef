/** Chats' conversations in the inbox: their state as a badge, and lists of them. */

import { Anchor, Badge, Group, Paper, Stack, Text } from "@mantine/core";
import { IconHeadset, IconHourglass, IconMessages, IconRobot } from "@tabler/icons-react";
import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { Link } from "react-router";

import { api, body, type Schemas } from "@/api/client";
import { Empty, Loaded } from "@/parts/Loaded";
import { ShowMore } from "@/parts/Page";
import { Ago } from "@/parts/time";

type Summary = Schemas["ConversationSummary"];

const REFRESH_MS = 5_000;
const PAGE_SIZE = 20;
const MOST_HANDED_OVER = 200;

export const visitorName = ({ visitor_name }: Summary) => visitor_name ?? "A visitor";

export function StateBadge({ conversation: { state, taken_by, needs_person } }: { conversation: Summary }) {
  const { word, Icon } = {
    agent: { word: "With the workflow", Icon: IconRobot },
    waiting: { word: "Waiting for a person", Icon: IconHourglass },
    person: { word: `${needs_person ? "Waiting for" : "With"} ${taken_by}`, Icon: IconHeadset },
  }[state];
  return (
    <Badge color={needs_person ? "orange" : "gray"} leftSection={<Icon size={13} aria-hidden />}>
      {word}
    </Badge>
  );
}

function ConversationCard({ conversation }: { conversation: Summary }) {
  const { id, workflow, reason, preview, updated_at } = conversation;
  const title = `${visitorName(conversation)} in ${workflow}`;
  return (
    <Paper component="article" aria-label={title} withBorder p="md" style={{ overflowWrap: "anywhere" }}>
      <Group justify="space-between" gap="xs">
        <Anchor component={Link} to={`/inbox/conversations/${id}`} fw={600}>
          {title}
        </Anchor>
        <StateBadge conversation={conversation} />
      </Group>
      <Text size="sm" mt={6} lineClamp={2}>
        {reason ?? preview}
      </Text>
      <Text size="xs" c="dimmed" mt={4}>
        <Ago at={updated_at} />
      </Text>
    </Paper>
  );
}

/** The conversations that wait for a person or have one, oldest first. */
export function useHandedOver(): Summary[] {
  const { data } = useQuery({
    queryKey: ["conversations", "handed over"],
    queryFn: () =>
      body(
        api.GET("/api/conversations", {
          params: { query: { state: ["waiting", "person"], limit: MOST_HANDED_OVER } },
        }),
      ),
    refetchInterval: REFRESH_MS,
  });
  return [...(data?.items ?? [])].reverse();
}

export function ConversationCards({ conversations }: { conversations: Summary[] }) {
  return conversations.map((each) => <ConversationCard key={each.id} conversation={each} />);
}

export function AllConversations() {
  const query = useInfiniteQuery({
    queryKey: ["conversations", "all"],
    queryFn: ({ pageParam: cursor }) =>
      body(api.GET("/api/conversations", { params: { query: { cursor, limit: PAGE_SIZE } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page.items),
    refetchInterval: REFRESH_MS,
  });
  return (
    <Loaded query={query}>
      {(conversations) => (
        <Stack>
          <ConversationCards conversations={conversations} />
          {conversations.length === 0 && (
            <Empty Icon={IconMessages} title="Nobody has chatted yet">
              The conversations of workflows with a chat trigger show here, and you can take any of them.
            </Empty>
          )}
          <ShowMore query={query} />
        </Stack>
      )}
    </Loaded>
  );
}
