/** The audit log: who changed what, with filters by kind, actor and subject. */

import { Anchor, Code, Group, Paper, Select, Table, Text, TextInput } from "@mantine/core";
import { useDebouncedValue, useSetState } from "@mantine/hooks";
import { IconHistory } from "@tabler/icons-react";
import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { Link } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body, type Schemas } from "@/api/client";
import { Empty, Loaded } from "@/parts/Loaded";
import { Listing, Page, ShowMore } from "@/parts/Page";

import { POLICY_KINDS, policyLines } from "./limits";

const SUBJECT_PAGES = new Map([
  ["workflow", addresses.versions],
  ["trigger", addresses.triggers],
  ["decision", addresses.decision],
  ["debugger", addresses.run],
]);
const ISO_INSTANT = /^\d{4}-\d\d-\d\dT/;
const DATE_TIME = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

function formatValue(value: unknown): string {
  if (Array.isArray(value)) return value.map(formatValue).join(", ") || "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Formats seconds since 1970 or ISO 8601 text as a date and time. Any other value is shown as it is. */
function formatInstant(value: unknown): string {
  const isInstant = typeof value === "number" || (typeof value === "string" && ISO_INSTANT.test(value));
  const date = new Date(!isInstant ? NaN : typeof value === "number" ? value * 1_000 : value);
  return Number.isNaN(date.getTime()) ? formatValue(value) : DATE_TIME.format(date);
}

function isPolicy(value: unknown): value is Schemas["Policy"] {
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).every(
    ([kind, names]) =>
      POLICY_KINDS.some((known) => known === kind) &&
      Array.isArray(names) &&
      names.every((name) => typeof name === "string"),
  );
}

/** Audit entries are never migrated, so an old one may hold any shape of value under a known name. */
export function detailLines(name: string, value: unknown): string[] {
  if (value == null) return [];
  if (name === "policy" && isPolicy(value)) return policyLines(value);
  if (name === "expires_at") return [`expires: ${formatInstant(value)}`];
  return [`${name.replaceAll("_", " ")}: ${formatValue(value)}`];
}

function AuditRow({ entry }: { entry: Schemas["AuditEntry"] }) {
  const { created_at, actor, action, subject, details } = entry;
  const address = SUBJECT_PAGES.get(action.split(".")[0]!)?.(subject);
  return (
    <Table.Tr style={{ verticalAlign: "baseline" }}>
      <Table.Td style={{ whiteSpace: "nowrap" }}>
        <time dateTime={created_at} title={created_at}>
          {formatInstant(created_at)}
        </time>
      </Table.Td>
      <Table.Td fw={600} maw={160}>
        {actor}
      </Table.Td>
      <Table.Td>
        <Code>{action}</Code>
      </Table.Td>
      <Table.Td maw={200}>
        {address ? (
          <Anchor component={Link} to={address} inherit>
            {subject}
          </Anchor>
        ) : (
          subject
        )}
      </Table.Td>
      <Table.Td maw={320}>
        {Object.entries(details)
          .flatMap(([name, value]) => detailLines(name, value))
          .map((line) => (
            <Text key={line} size="xs" c="dimmed">
              {line}
            </Text>
          ))}
      </Table.Td>
    </Table.Tr>
  );
}

const KINDS = Object.entries({
  workflow: "Publishing",
  trigger: "Triggers",
  decision: "Answers",
  debugger: "Debugger edits",
  key: "Keys",
  member: "Members",
  caps: "Caps of keys",
  secret: "Secrets",
  connection: "Connections",
  model: "Models",
  agent: "Agents",
  prompt: "Prompts",
  tool: "Tools",
  knowledge: "Knowledge bases",
  document: "Documents",
  publication: "Publications",
  entitlement: "Entitlements",
  copy: "Installed copies",
  organisation: "The organisation",
  organisation_caps: "Its caps",
  installation: "The installation",
}).map(([value, label]) => ({ value, label }));

export function AuditPage() {
  const [typed, type] = useSetState({ action: "", actor: "", subject: "" });
  const [{ action, actor, subject }] = useDebouncedValue(typed, 250);
  const filters = { action, actor: actor.trim(), subject: subject.trim() };
  const query = useInfiniteQuery({
    queryKey: ["audit", filters],
    queryFn: ({ pageParam: cursor }) =>
      body(api.GET("/api/audit", { params: { query: { ...filters, cursor } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page.items),
    placeholderData: keepPreviousData,
  });
  return (
    <Page
      title="Audit log"
      description="Who changed what, newest first. No entry is ever changed or deleted."
    >
      <Group component="search" gap="xs">
        <Select
          aria-label="Kind"
          placeholder="Any kind"
          clearable
          data={KINDS}
          value={typed.action || null}
          onChange={(kind) => type({ action: kind ?? "" })}
        />
        <TextInput
          aria-label="Who"
          placeholder="By this key or member"
          value={typed.actor}
          onChange={(event) => type({ actor: event.currentTarget.value })}
        />
        <TextInput
          aria-label="Subject"
          placeholder="About this name or id"
          value={typed.subject}
          onChange={(event) => type({ subject: event.currentTarget.value })}
        />
      </Group>
      <Paper withBorder>
        <Loaded query={query}>
          {(entries) =>
            entries.length === 0 ? (
              <Empty Icon={IconHistory} title="No entries">
                {action || actor || subject
                  ? "None fits these filters. A name must be given whole."
                  : "Publishing, answers, debugger edits and changes to keys and secrets show here."}
              </Empty>
            ) : (
              <Listing label="Audit log" columns={["When", "Who", "Action", "Subject", "Details"]}>
                {entries.map((entry) => (
                  <AuditRow key={entry.id} entry={entry} />
                ))}
              </Listing>
            )
          }
        </Loaded>
      </Paper>
      <ShowMore query={query} />
    </Page>
  );
}
