/** The usage report: totals, a chart by day, breakdowns by workflow, key and model, and the monthly caps. */

import "@mantine/charts/styles.layer.css";

import { BarChart } from "@mantine/charts";
import {
  Alert,
  Anchor,
  Box,
  Button,
  Group,
  Paper,
  Progress,
  Select,
  SimpleGrid,
  Stack,
  Table,
  Text,
  TextInput,
  Title,
  UnstyledButton,
} from "@mantine/core";
import { IconChartBar, IconDownload, IconHelpCircle, IconX } from "@tabler/icons-react";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { useSearchParams } from "react-router";

import { api, body, type Schemas } from "@/api/client";
import { useMay } from "@/api/permissions";
import { count, dollars } from "@/parts/format";
import { Empty, Loaded } from "@/parts/Loaded";
import { Page } from "@/parts/Page";
import { useNow } from "@/parts/time";

import { CapMeters, editCaps, useCaps } from "./caps";
import {
  ALL_MEASURES,
  amountUsed,
  type Measure,
  MEASURES,
  namedPeriods,
  type Period,
  shortDay,
} from "./measures";
import classes from "./usage.module.css";

const GROUPS = ["workflow", "key", "model"] as const;
const FILTERS = ["since", "until", ...GROUPS] as const;

type Grouping = (typeof GROUPS)[number];
type Filter = (typeof FILTERS)[number];

/** The report's filters and the charted measure, which are kept in the URL. */
function useChoices() {
  const [search, setSearch] = useSearchParams();
  const given = FILTERS.filter((name) => search.get(name));
  const filters: Partial<Record<Filter, string>> = Object.fromEntries(
    given.map((name) => [name, search.get(name)]),
  );
  return {
    filters,
    measure: ALL_MEASURES.find((each) => each === search.get("measure")) ?? "workflow_runs",
    choose(changes: Partial<Record<Filter | "measure", string>>) {
      const all = Object.entries({ ...Object.fromEntries(search), ...changes });
      setSearch(all.filter(([, value]) => value));
    },
  };
}

type PanelProps = { title: string; aside?: ReactNode; children: ReactNode };

function Panel({ title, aside, children }: PanelProps) {
  return (
    <Paper component="section" aria-label={title} withBorder p="md" miw={0}>
      <Stack gap="sm">
        <Group justify="space-between" gap="xs">
          <Title order={2} fz="sm">
            {title}
          </Title>
          {aside}
        </Group>
        {children}
      </Stack>
    </Paper>
  );
}

const SHOWN_AT_FIRST = 8;

/** A bar for each workflow, key or model, the longest first. Choosing one narrows the page to it. */
function Breakdown({ by, groups }: { by: Grouping; groups: Schemas["UsageGroup"][] }) {
  const { measure: chosen, choose } = useChoices();
  const [showsAll, setShowsAll] = useState(false);
  // Runs and tool calls belong to no model.
  const measure =
    by === "model" && (chosen === "workflow_runs" || chosen === "tool_calls") ? "turns" : chosen;
  const ranked = groups.toSorted((one, other) => other[measure] - one[measure]);
  const most = ranked[0]?.[measure] || 1;
  return (
    <Panel title={`${MEASURES[measure]} by ${by}`}>
      <Stack gap={2}>
        {ranked.slice(0, showsAll ? undefined : SHOWN_AT_FIRST).map((group) => (
          <UnstyledButton
            key={group.name}
            className={classes.bar}
            title={`Show only ${group.name}`}
            onClick={() => choose({ [by]: group.name })}
          >
            <Group justify="space-between" wrap="nowrap" gap="xs" mb={4}>
              <Text span size="sm" truncate>
                {group.name}
              </Text>
              <Text span size="sm" fw={600} flex="none">
                {amountUsed(measure, group)}
              </Text>
            </Group>
            <Progress value={(100 * group[measure]) / most} size={6} color="indigo.5" aria-hidden />
          </UnstyledButton>
        ))}
      </Stack>
      {ranked.length === 0 && (
        <Text size="sm" c="dimmed">
          No model was called.
        </Text>
      )}
      {ranked.length > SHOWN_AT_FIRST && (
        <Anchor component="button" size="sm" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Show fewer" : `Show all ${ranked.length}`}
        </Anchor>
      )}
    </Panel>
  );
}

/** The period's totals. Each is the button that charts its measure. */
function Totals({ total }: { total: Schemas["Used"] }) {
  const { measure, choose } = useChoices();
  return (
    <SimpleGrid cols={{ base: 2, sm: 3, md: 5 }} spacing="sm">
      {ALL_MEASURES.map((each) => (
        <UnstyledButton
          key={each}
          className={classes.total}
          aria-pressed={each === measure}
          onClick={() => choose({ measure: each })}
        >
          <Text component="div" size="xs" fw={600} c="dimmed">
            {MEASURES[each]}
          </Text>
          <Text component="div" fz={20} fw={650}>
            {amountUsed(each, total)}
          </Text>
        </UnstyledButton>
      ))}
    </SimpleGrid>
  );
}

type DayInputProps = { label: string; day: string; onChange: (day: string) => void };

/** Reports only complete dates: while it is typed, the year 2026 passes through 0002, 0020 and 0202. */
function DayInput({ label, day, onChange }: DayInputProps) {
  const [typed, setTyped] = useState<string | null>(null);
  return (
    <TextInput
      type="date"
      aria-label={label}
      min="2000-01-01"
      max="9999-12-31"
      required
      value={typed ?? day}
      onChange={({ currentTarget }) => {
        setTyped(currentTarget.value);
        if (currentTarget.validity.valid) onChange(currentTarget.value);
      }}
      onBlur={() => setTyped(null)}
    />
  );
}

/** `shown` is the period that the server reported on, with its defaults filled in. */
function UsageFilters({ shown }: { shown?: Period }) {
  const { filters, choose } = useChoices();
  const periods = namedPeriods(useNow(60_000));
  const { since, until } = { ...periods[0]!, ...shown, ...filters };
  return (
    <Group component="search" gap="xs">
      <Select
        aria-label="Period"
        placeholder="Chosen days"
        w={160}
        allowDeselect={false}
        data={periods.map((period) => period.label)}
        value={periods.find((period) => period.since === since && period.until === until)?.label ?? null}
        onChange={(label) => {
          const period = periods.find((each) => each.label === label)!;
          choose({ since: period.since, until: period.until });
        }}
      />
      <Group gap="xs" wrap="nowrap">
        <DayInput label="First day" day={since} onChange={(day) => choose({ since: day, until })} />
        <Text size="sm" c="dimmed">
          to
        </Text>
        <DayInput label="Last day" day={until} onChange={(day) => choose({ since, until: day })} />
      </Group>
      {GROUPS.filter((by) => filters[by]).map((by) => (
        <Button
          key={by}
          variant="light"
          maw="100%"
          rightSection={<IconX size={14} aria-label="Clear" />}
          onClick={() => choose({ [by]: "" })}
        >
          Only the {by} {filters[by]}
        </Button>
      ))}
    </Group>
  );
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

function DayChart({ days, measure }: { days: Schemas["UsageGroup"][]; measure: Measure }) {
  const isCost = measure === "cost";
  return (
    <Panel title={`${MEASURES[measure]} by day`}>
      <BarChart
        h={220}
        data={days}
        dataKey="name"
        series={[{ name: measure, color: "indigo.5" }]}
        maxBarWidth={48}
        tickLine="none"
        barProps={{ radius: [3, 3, 0, 0] }}
        xAxisProps={{ tickFormatter: shortDay, minTickGap: 24 }}
        yAxisProps={{
          allowDecimals: isCost,
          tickFormatter: (value: number) => (isCost ? dollars(value) : COMPACT.format(value)),
        }}
        tooltipProps={{
          content({ label }) {
            const day = days.find(({ name }) => name === label);
            if (!day) return null;
            return (
              <Paper component="output" display="block" withBorder shadow="md" px="sm" py={6}>
                <Text size="xs" c="dimmed">
                  {day.name}
                </Text>
                <Text size="sm" fw={600}>
                  {MEASURES[measure]}: {amountUsed(measure, day)}
                </Text>
              </Paper>
            );
          },
        }}
      />
    </Panel>
  );
}

const isCapped = ({ caps }: Schemas["CapsDocument"]) => Object.values(caps).some((cap) => cap != null);

function CapsPanel() {
  const may = useMay();
  const query = useCaps();
  const mayCap = (name: string) => may(name === "operator" ? "operator" : "admin");
  const uncapped = query.data?.keys.filter((key) => !isCapped(key) && mayCap(key.name)) ?? [];

  const row = (kind: "organisation" | "key", holder: Schemas["CapsDocument"], mayChange: boolean) => (
    <Table.Tr key={`${kind} ${holder.name}`}>
      <Table.Td fw={600} pl={0} w="20%" style={{ overflowWrap: "anywhere" }}>
        {kind === "key" ? holder.name : "The whole organisation"}
      </Table.Td>
      <Table.Td>
        <CapMeters holder={holder} />
      </Table.Td>
      <Table.Td w={1} px={0}>
        {mayChange && (
          <Button
            size="xs"
            variant="default"
            aria-label={`Change the caps of the ${kind} ${holder.name}`}
            onClick={() => editCaps(kind, holder.name)}
          >
            Change
          </Button>
        )}
      </Table.Td>
    </Table.Tr>
  );

  return (
    <Panel
      title="Monthly caps"
      aside={
        uncapped.length > 0 && (
          <Select
            size="xs"
            aria-label="Cap a key or member"
            placeholder="Cap a key or member"
            searchable
            data={uncapped.map((key) => key.name)}
            value={null}
            onChange={(name) => name && editCaps("key", name)}
          />
        )
      }
    >
      <Loaded query={query}>
        {({ organisation, keys, resets_at }) => (
          <Box>
            <Table.ScrollContainer minWidth={460} type="native">
              <Table>
                <Table.Tbody>
                  {row("organisation", organisation, may("operator"))}
                  {keys.filter(isCapped).map((key) => row("key", key, mayCap(key.name)))}
                </Table.Tbody>
              </Table>
            </Table.ScrollContainer>
            <Text size="xs" c="dimmed" mt="xs">
              The count begins anew on {shortDay(resets_at)}. A key's includes the keys and members that it
              made.
            </Text>
          </Box>
        )}
      </Loaded>
    </Panel>
  );
}

export function UsagePage() {
  const { filters, measure } = useChoices();
  const query = useQuery({
    queryKey: ["usage", filters],
    queryFn: () => body(api.GET("/api/usage", { params: { query: filters } })),
    placeholderData: keepPreviousData,
  });
  return (
    <Page
      title="Usage"
      description="What this organisation's runs have used. Days and months are in UTC."
      actions={
        !query.error && (
          <Button
            component="a"
            href={`/api/usage.csv?${new URLSearchParams(filters)}`}
            download
            variant="default"
            leftSection={<IconDownload size={16} />}
          >
            Export CSV
          </Button>
        )
      }
    >
      <UsageFilters shown={query.data} />
      <Loaded query={query}>
        {({ total, by_day, ...report }) =>
          ALL_MEASURES.some((each) => total[each]) ? (
            <>
              <Totals total={total} />
              {total.unpriced_turns > 0 && (
                <Alert color="yellow" py="xs" icon={<IconHelpCircle size={18} />}>
                  The cost leaves out {count(total.unpriced_turns)} of {count(total.turns)} turns, for which
                  no price is known. Models without a price:{" "}
                  {report.by_model
                    .filter((model) => model.unpriced_turns)
                    .map((model) => model.name)
                    .join(", ")}
                  .
                </Alert>
              )}
              <DayChart days={by_day} measure={measure} />
              <SimpleGrid cols={{ base: 1, md: 3 }}>
                {GROUPS.map((by) => (
                  <Breakdown key={by} by={by} groups={report[`by_${by}`]} />
                ))}
              </SimpleGrid>
            </>
          ) : (
            <Paper withBorder>
              <Empty Icon={IconChartBar} title="Nothing was used in this period">
                Each run, model turn and tool call shows here as soon as it is made.
              </Empty>
            </Paper>
          )
        }
      </Loaded>
      <CapsPanel />
    </Page>
  );
}
