/** One decision: its question, context, quorum, answers so far, and the form to answer it. */

import { Anchor, Badge, Box, Button, Divider, Group, Paper, Progress, Stack, Text } from "@mantine/core";
import {
  IconBan,
  IconChevronDown,
  IconChevronRight,
  IconCircleCheck,
  IconClock,
  IconClockX,
  IconKey,
  IconRobot,
  IconScale,
  IconTool,
} from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body } from "@/api/client";
import { Code } from "@/code/Code";
import { Loaded } from "@/parts/Loaded";
import { Markdown } from "@/parts/Markdown";
import { Ago } from "@/parts/time";
import { FileLinks } from "@/runs/parts";
import { apiUrls } from "@/runs/queries";
import { stepName } from "@/runs/words";

import { AnswerForm } from "./AnswerForm";
import { Deadline, type Decision, formOf, shownValue } from "./decision";

const NOT_PEOPLE = { agent: { word: "Agent", Icon: IconRobot }, key: { word: "API key", Icon: IconKey } };

function Answers({ decision }: { decision: Decision }) {
  return decision.answers.map(
    ({ by, outcome, comment, fields = {}, edited, superseded, answered_at }, index) => {
      const mark = (by.kind === "agent" || by.kind === "key") && NOT_PEOPLE[by.kind];
      return (
        <Stack key={index} gap={4} p="xs" bg="var(--page)" bdrs="md">
          <Group gap={6}>
            {mark && (
              <Badge color="grape" leftSection={<mark.Icon size={13} aria-hidden />}>
                {mark.word}
              </Badge>
            )}
            <Text size="sm">
              <b>{by.name}</b> answered <b>{outcome}</b>
            </Text>
            <Text size="xs" c="dimmed" ml="auto">
              <Ago at={answered_at} />
            </Text>
          </Group>
          <Box style={{ whiteSpace: "pre-wrap" }}>
            {comment && <Text size="sm">{comment}</Text>}
            {edited.map((name) => (
              <Text key={name} size="sm">
                <Text span inherit c="dimmed">
                  {name in fields ? `Set ${name} to ` : `Emptied ${name}`}
                </Text>
                {shownValue(fields[name])}
              </Text>
            ))}
            {superseded && (
              <Text size="xs" c="dimmed">
                The values were changed after this answer
                {decision.status === "open" && ", so it does not count"}.
              </Text>
            )}
          </Box>
        </Stack>
      );
    },
  );
}

function Quorum({ decision }: { decision: Decision }) {
  const { status, quorum, agreeing, mixes_channels } = decision;
  // An answered decision reached its quorum, so its answers are not counted again.
  const matching = status === "answered" ? quorum : agreeing;
  return (
    <Stack gap={4}>
      <Text size="xs" c="dimmed">
        {matching} of {quorum} matching answers
        {status === "open" && formOf(decision) && ". Changing a value asks the others again."}
      </Text>
      <Progress value={(100 * matching) / quorum} size="sm" aria-label="Progress to the quorum" />
      {status === "open" && mixes_channels && (
        <Text size="xs">
          Answers given in different ways (signed in, by email, in a chat) are not added up, since they could
          be one person's. The quorum has to be reached in one of these ways.
        </Text>
      )}
    </Stack>
  );
}

/** What the deciding step was given. It comes as text, so that no long number is rounded. */
function StepInput({ decision, opened = false }: { decision: Decision; opened?: boolean }) {
  const { run_id: id, node, item } = decision;
  const [isOpen, setOpen] = useState(opened);
  const query = useQuery({
    queryKey: ["decisions", "context", decision.id],
    queryFn: () =>
      body(api.GET("/api/runs/{id}/steps/{node}", { params: { path: { id, node }, query: { item } } })),
    enabled: isOpen,
    staleTime: "static",
  });
  const Chevron = isOpen ? IconChevronDown : IconChevronRight;
  return (
    <Box>
      <Button
        variant="subtle"
        color="gray"
        size="compact-sm"
        ml={-8}
        leftSection={<Chevron size={14} />}
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        Context
      </Button>
      {isOpen && (
        <Loaded query={query}>
          {({ input }) => (
            <Stack gap="xs" mt={4}>
              <Code label="The step's input" value={input.text} language={input.format} mah={280} />
              {!input.is_whole && (
                <Anchor href={apiUrls.stepValue(id, decision, "input")} target="_blank" size="sm">
                  This is only its beginning. Open all of it
                </Anchor>
              )}
              <FileLinks files={input.files} />
            </Stack>
          )}
        </Loaded>
      )}
    </Box>
  );
}

/** What an agent was told and has said, up to the call. It is plain text, since outsiders wrote some of it. */
function Conversation({ call }: { call: NonNullable<Decision["call"]> }) {
  if (call.conversation.length === 0) return null;
  return (
    <Stack
      component="section"
      aria-label="Conversation"
      tabIndex={0}
      ref={scrollToEnd}
      gap="xs"
      p="xs"
      bg="var(--page)"
      bdrs="md"
      mah={320}
      style={{ overflowY: "auto" }}
    >
      {call.left_out > 0 && (
        <Text size="xs" c="dimmed">
          {call.left_out} earlier entries are left out. The run's page has them.
        </Text>
      )}
      {call.conversation.map(({ title, text }, index) => (
        <Box key={index}>
          <Text size="xs" c="dimmed" fw={600}>
            {title}
          </Text>
          <Text size="sm" style={{ whiteSpace: "pre-wrap" }}>
            {text}
          </Text>
        </Box>
      ))}
    </Stack>
  );
}

function scrollToEnd(element: HTMLElement | null) {
  element?.scrollTo({ top: element.scrollHeight });
}

const CLOSED = {
  answered: { word: "Decided", color: "teal", Icon: IconCircleCheck },
  expired: { word: "Deadline passed", color: "orange", Icon: IconClockX },
  cancelled: { word: "Cancelled", color: "gray", Icon: IconBan },
  split: { word: "No quorum", color: "orange", Icon: IconScale },
};

type DecisionCardProps = {
  decision: Decision;
  /** It is the only card on the page, so its context starts open. */
  alone?: boolean;
  /** The reader has decided it, or has seen that it is closed. */
  onDone?: () => void;
};

export function DecisionCard({ decision, alone, onDone }: DecisionCardProps) {
  const { workflow, status, deadline_at, call } = decision;
  const step = stepName(decision);
  const closed = status !== "open" && CLOSED[status];
  const asked = decision.asked.flatMap(({ kind, name }) => (kind === "sender" ? "the sender" : (name ?? [])));
  return (
    <Paper component="article" aria-label={`${workflow}: ${step}`} withBorder p="md">
      <Stack gap="sm" style={{ overflowWrap: "anywhere" }}>
        <Group justify="space-between" align="flex-start" gap="xs">
          <Box miw={0}>
            <Text size="sm" fw={600}>
              <Anchor component={Link} to={addresses.workflow(workflow)} inherit c="inherit">
                {workflow}
              </Anchor>
              <Text span inherit c="dimmed" fw={400}>
                {" / "}
              </Text>
              <Anchor component={Link} to={addresses.decision(decision.id)} inherit c="inherit">
                {step}
              </Anchor>
            </Text>
            <Text size="xs" c="dimmed">
              Asked {asked.length > 0 && `of ${asked.join(", ")} `}
              <Ago at={decision.created_at} />
              {" · "}
              <Anchor component={Link} to={addresses.run(decision.run_id)} inherit>
                Open the run
              </Anchor>
            </Text>
          </Box>
          {closed ? (
            <Badge color={closed.color} leftSection={<closed.Icon size={13} aria-hidden />}>
              {closed.word}
            </Badge>
          ) : (
            deadline_at && (
              <Badge color="yellow" leftSection={<IconClock size={13} aria-hidden />}>
                Due <Ago at={deadline_at} />
              </Badge>
            )
          )}
        </Group>
        <Divider />
        {call ? (
          <>
            <Badge color="gray" tt="none" leftSection={<IconTool size={13} aria-hidden />}>
              Approval of {call.tool}
            </Badge>
            {/* Not Markdown, which could hide part of what a model wrote in the call's input. */}
            <Text size="sm" fw={500} style={{ whiteSpace: "pre-wrap" }}>
              {decision.question}
            </Text>
            <Conversation call={call} />
          </>
        ) : (
          <Box style={{ overflowX: "auto" }} mb={-4}>
            <Markdown>{decision.question}</Markdown>
          </Box>
        )}
        <StepInput decision={decision} opened={alone && !call?.conversation.length} />
        {decision.quorum > 1 && <Quorum decision={decision} />}
        <Answers decision={decision} />
        <Deadline decision={decision} />
        <AnswerForm decision={decision} onDone={onDone} />
      </Stack>
    </Paper>
  );
}
