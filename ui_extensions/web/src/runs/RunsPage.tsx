/** The list of runs, with its filters and paging kept in the URL. */

import { Anchor, Button, Checkbox, Group, Paper, Select, Table, Text } from "@mantine/core";
import { IconChevronLeft, IconChevronRight, IconFilterOff, IconPlayerPlay } from "@tabler/icons-react";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link, useLocation, useNavigate, useSearchParams } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body, type Schemas } from "@/api/client";
import { count, dollars } from "@/parts/format";
import { Empty, Loaded } from "@/parts/Loaded";
import { clickableRow, Page } from "@/parts/Page";
import { StatusBadge, STATUSES } from "@/parts/statuses";
import { Ago, Elapsed } from "@/parts/time";

import { Scripted } from "./parts";
import { shortId, STARTED_VIA, startedVia, workflowOf } from "./words";

const FILTERS = ["workflow", "status", "started_via", "within", "only_roots", "parent_id"] as const;

const PERIODS = [
  { value: "hour", label: "Last hour", hours: 1 },
  { value: "day", label: "Last 24 hours", hours: 24 },
  { value: "week", label: "Last 7 days", hours: 7 * 24 },
  { value: "month", label: "Last 30 days", hours: 30 * 24 },
];

type Filters = Partial<Record<(typeof FILTERS)[number], string>>;

export function asQuery({ within, only_roots, status, ...rest }: Filters) {
  const period = PERIODS.find(({ value }) => value === within);
  return {
    ...rest,
    status: status as Schemas["RunSummary"]["status"] | undefined,
    only_roots: only_roots === "true",
    since: period && new Date(Date.now() - period.hours * 3_600_000).toISOString(),
  };
}

/** Reads and changes the filters and the page cursor in the URL. */
function useListing() {
  const [search, setSearch] = useSearchParams();
  // Cursors lead only to older runs, so the previous pages' cursors are kept in the history state.
  const earlier = (useLocation().state ?? []) as string[];
  const given = FILTERS.filter((name) => search.get(name));
  const filters: Filters = Object.fromEntries(given.map((name) => [name, search.get(name)]));
  const cursor = search.get("cursor") ?? undefined;

  function go(to: Record<string, string | null | undefined>, state: string[] = []) {
    const all = Object.entries({ ...filters, ...to });
    setSearch(
      all.filter((entry): entry is [string, string] => Boolean(entry[1])),
      { state },
    );
  }

  return {
    filters,
    cursor,
    isFiltered: given.length > 0,
    filterBy: (name: keyof Filters, value: string | null) => go({ [name]: value }),
    clear: () => setSearch({}),
    goToOlder: (next: string) => go({ cursor: next }, cursor ? [...earlier, cursor] : []),
    goToNewer: () => go({ cursor: earlier.at(-1) }, earlier.slice(0, -1)),
  };
}

const RUN_STATUSES = Object.entries(STATUSES)
  .filter(([status]) => status !== "skipped")
  .map(([value, { word }]) => ({ value, label: word }));
const STARTS = Object.entries(STARTED_VIA).map(([value, label]) => ({ value, label }));

function RunFilters() {
  const { filters, isFiltered, filterBy, clear } = useListing();
  const { data: names = [] } = useQuery({
    queryKey: ["workflows", "names for the runs"],
    queryFn: async () => (await body(api.GET("/api/workflows"))).items.map(({ name }) => name),
  });
  const choice = (name: keyof typeof filters, label: string) => ({
    "aria-label": label,
    value: filters[name] ?? null,
    onChange: (value: string | null) => filterBy(name, value),
    clearable: true,
    w: { base: "calc(50% - 5px)", sm: 170 },
  });
  return (
    <Group component="search" gap="xs">
      <Select
        {...choice("workflow", "Workflow")}
        placeholder="Any workflow"
        data={[...new Set([...names, ...(filters.workflow ? [filters.workflow] : [])])]}
        searchable
        limit={100}
        nothingFoundMessage="No such workflow"
        w={{ base: "calc(50% - 5px)", sm: 240 }}
      />
      <Select {...choice("status", "Status")} placeholder="Any status" data={RUN_STATUSES} />
      <Select {...choice("started_via", "Started via")} placeholder="Started any way" data={STARTS} />
      <Select {...choice("within", "Period")} placeholder="Any time" data={PERIODS} />
      <Checkbox
        label="Hide child runs"
        mx="xs"
        checked={filters.only_roots === "true"}
        onChange={({ target }) => filterBy("only_roots", target.checked ? "true" : null)}
      />
      {isFiltered && (
        <Button variant="subtle" ml="auto" onClick={clear}>
          Clear filters
        </Button>
      )}
    </Group>
  );
}

function RunsTable({ runs }: { runs: Schemas["RunSummary"][] }) {
  const navigate = useNavigate();
  return (
    <Table.ScrollContainer minWidth={1000} type="native">
      <Table aria-label="Runs" layout="fixed" highlightOnHover>
        <Table.Thead>
          <Table.Tr>
            <Table.Th w={130}>Status</Table.Th>
            <Table.Th>Run</Table.Th>
            <Table.Th w={120}>Started via</Table.Th>
            <Table.Th w={140}>Started</Table.Th>
            {["Duration", "Tokens", "Cost"].map((name) => (
              <Table.Th key={name} w={115} ta="right">
                {name}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {runs.map((run) => {
            const tokens = (run.usage.input_tokens ?? 0) + (run.usage.output_tokens ?? 0);
            return (
              <Table.Tr key={run.id} {...clickableRow(() => navigate(addresses.run(run.id)))}>
                <Table.Td>
                  <StatusBadge status={run.status} display="grid" />
                </Table.Td>
                <Table.Td>
                  <Group gap="xs" wrap="nowrap">
                    <Anchor component={Link} to={addresses.run(run.id)} inherit fw={550} truncate>
                      {workflowOf(run)}{" "}
                      <Text span size="xs" c="dimmed" ff="monospace">
                        v{run.version} · {shortId(run.id)}
                      </Text>
                    </Anchor>
                    {run.scripted && <Scripted />}
                  </Group>
                  {run.error && (
                    <Text size="xs" c="dimmed" truncate>
                      {run.error.message.slice(0, 300)}
                    </Text>
                  )}
                </Table.Td>
                <Table.Td>{startedVia(run.started_via)}</Table.Td>
                <Table.Td>
                  <Ago at={run.created_at} />
                </Table.Td>
                <Table.Td ta="right">
                  <Elapsed of={run} />
                </Table.Td>
                <Table.Td ta="right">{tokens ? count(tokens) : "–"}</Table.Td>
                <Table.Td ta="right">{run.usage.cost === 0 ? "–" : dollars(run.usage.cost)}</Table.Td>
              </Table.Tr>
            );
          })}
        </Table.Tbody>
      </Table>
    </Table.ScrollContainer>
  );
}

const PAGE_SIZE = 25;

export function RunsPage() {
  const { filters, isFiltered, cursor, goToOlder, goToNewer } = useListing();
  const runs = useQuery({
    queryKey: ["runs", "list", filters, cursor],
    queryFn: () =>
      body(api.GET("/api/runs", { params: { query: { ...asQuery(filters), cursor, limit: PAGE_SIZE } } })),
    placeholderData: keepPreviousData,
    refetchInterval: 3_000,
  });
  const next = runs.isPlaceholderData ? null : runs.data?.next;
  return (
    <Page title="Runs" description="Newest first.">
      <RunFilters />
      <Paper withBorder style={{ overflow: "hidden" }}>
        <Loaded query={runs}>
          {({ items }) =>
            items.length ? (
              <RunsTable runs={items} />
            ) : isFiltered || cursor ? (
              <Empty Icon={IconFilterOff} title="No run matches these filters" />
            ) : (
              <Empty
                Icon={IconPlayerPlay}
                title="Nothing has run yet"
                action={
                  <Button component={Link} to="/workflows" variant="light">
                    Go to the workflows
                  </Button>
                }
              >
                Start a workflow by hand, or publish one that has a trigger.
              </Empty>
            )
          }
        </Loaded>
      </Paper>
      {(cursor || runs.data?.next) && (
        <Group component="nav" aria-label="Pages" justify="flex-end" gap="xs">
          <Button
            variant="default"
            leftSection={<IconChevronLeft size={16} />}
            disabled={!cursor}
            onClick={goToNewer}
          >
            Newer
          </Button>
          <Button
            variant="default"
            rightSection={<IconChevronRight size={16} />}
            disabled={!next}
            onClick={() => goToOlder(next!)}
          >
            Older
          </Button>
        </Group>
      )}
    </Page>
  );
}
