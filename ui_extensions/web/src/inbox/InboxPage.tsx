/** The inbox: open decisions, past ones, and chats' conversations. */

import { Stack, Tabs } from "@mantine/core";
import { IconHistory, IconInbox } from "@tabler/icons-react";
import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useSearchParams } from "react-router";

import { api, body } from "@/api/client";
import { Empty, Loaded } from "@/parts/Loaded";
import { Page, ShowMore } from "@/parts/Page";

import { AllConversations, ConversationCards, useHandedOver } from "./conversations";
import { type Decision, decisionQuery, noteLayoutShift, REFRESH_MS } from "./decision";
import { DecisionCard } from "./DecisionCard";

type OpenCardProps = { listed: Decision; hasLeft: boolean; onDone: () => void };

/** A decision in the open list. Once the list no longer has it, the card fetches its final state. */
function OpenCard({ listed, hasLeft, onDone }: OpenCardProps) {
  const { data } = useQuery({ ...decisionQuery(listed.id), enabled: hasLeft });
  // The reply to an answer is newer than the list. Answers are only ever added.
  const isNewer = data && (data.status !== "open" || data.answers.length > listed.answers.length);
  return <DecisionCard decision={isNewer ? data : listed} onDone={onDone} />;
}

const OPEN_PAGE_SIZE = 20;

/**
 * A card stays when someone else closes its decision: it may hold typed text, and removing it would slide the
 * next card under the user's finger.
 */
function OpenList() {
  const query = useInfiniteQuery({
    queryKey: ["decisions", "open"],
    queryFn: ({ pageParam: cursor }) =>
      body(
        api.GET("/api/decisions", { params: { query: { status: "open", cursor, limit: OPEN_PAGE_SIZE } } }),
      ),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    refetchInterval: REFRESH_MS,
    gcTime: 0,
  });
  const handedOver = useHandedOver();
  const [seen, setSeen] = useState(new Map<string, Decision>());
  const [dismissed, setDismissed] = useState(new Set<string>());
  const open = new Map(query.data?.pages.flatMap((page) => page.items).map((each) => [each.id, each]));
  if ([...open.keys()].some((id) => !seen.has(id))) setSeen(new Map([...seen, ...open]));
  const shown = [...seen.values()].filter(({ id }) => !dismissed.has(id));

  return (
    <Loaded query={query}>
      {() => (
        <Stack>
          {shown.map((first) => (
            <OpenCard
              key={first.id}
              listed={open.get(first.id) ?? first}
              hasLeft={!open.has(first.id)}
              onDone={() => {
                noteLayoutShift();
                setDismissed((before) => new Set(before).add(first.id));
              }}
            />
          ))}
          {/* Below the decisions, so that a new one slides no button under the user's finger. */}
          <ConversationCards conversations={handedOver} />
          {shown.length + handedOver.length === 0 && (
            <Empty Icon={IconInbox} title="Nothing is waiting">
              When a run reaches a decision node, or a chat asks for a person, it shows here.
            </Empty>
          )}
          <ShowMore query={query} />
        </Stack>
      )}
    </Loaded>
  );
}

const PAST_PAGE_SIZE = 20;

function PastList() {
  const query = useInfiniteQuery({
    queryKey: ["decisions", "past"],
    queryFn: ({ pageParam: cursor }) =>
      body(api.GET("/api/past-decisions", { params: { query: { cursor, limit: PAST_PAGE_SIZE } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page.items),
  });
  return (
    <Loaded query={query}>
      {(decisions) => (
        <Stack>
          {decisions.map((decision) => (
            <DecisionCard key={decision.id} decision={decision} />
          ))}
          {decisions.length === 0 && (
            <Empty Icon={IconHistory} title="Nothing has been decided yet">
              Answers are kept here, with who gave them and when.
            </Empty>
          )}
          <ShowMore query={query} />
        </Stack>
      )}
    </Loaded>
  );
}

export function InboxPage() {
  const [search, setSearch] = useSearchParams();
  const shown = ["past", "chats"].find((tab) => tab === search.get("show")) ?? "open";
  return (
    <Page title="Inbox" description="Decisions and conversations that wait for a person." width={820}>
      <Tabs value={shown} onChange={(tab) => setSearch(tab && tab !== "open" ? { show: tab } : {})}>
        <Tabs.List mb="md">
          <Tabs.Tab value="open">Open</Tabs.Tab>
          <Tabs.Tab value="past">Past</Tabs.Tab>
          <Tabs.Tab value="chats">All chats</Tabs.Tab>
        </Tabs.List>
        <Tabs.Panel value="open">
          <OpenList />
        </Tabs.Panel>
        <Tabs.Panel value="past">{shown === "past" && <PastList />}</Tabs.Panel>
        <Tabs.Panel value="chats">{shown === "chats" && <AllConversations />}</Tabs.Panel>
      </Tabs>
    </Page>
  );
}
