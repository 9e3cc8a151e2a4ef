/** The measures that usage is counted in, and the periods that it is reported for. */

import type { Schemas } from "@/api/client";
import { count, dollars } from "@/parts/format";

export type Measure = Schemas["CapsDocument"]["reached"][number];

export const MEASURES: Record<Measure, string> = {
  workflow_runs: "Runs",
  turns: "Model turns",
  tokens: "Tokens",
  tool_calls: "Tool calls",
  cost: "Cost",
};
export const ALL_MEASURES = Object.keys(MEASURES) as Measure[];

export function amount(measure: Measure, number: number): string {
  return measure === "cost" ? dollars(number) : count(number);
}

/** Formats an amount used. A cost says so if it leaves out turns with no known price. */
export function amountUsed(measure: Measure, used: Schemas["Used"]): string {
  if (measure !== "cost" || !used.unpriced_turns) return amount(measure, used[measure]);
  return used.cost ? `${dollars(used.cost)} + unknown` : "unknown";
}

/** Days are in UTC, as YYYY-MM-DD. */

export type Period = { since: string; until: string };

/** The periods that have a name. The first is the default. */
export function namedPeriods(now: number): (Period & { label: string })[] {
  const date = new Date(now);
  const [month, today] = [date.getUTCMonth(), date.getUTCDate()];
  const day = (inMonth: number, number: number) =>
    new Date(Date.UTC(date.getUTCFullYear(), inMonth, number)).toISOString().slice(0, 10);
  const until = day(month, today);
  return [
    { label: "This month", since: day(month, 1), until },
    { label: "Last month", since: day(month - 1, 1), until: day(month, 0) },
    ...[7, 30, 90, 365].map((days) => ({
      label: `Last ${days} days`,
      since: day(month, today - days + 1),
      until,
    })),
  ];
}

export function shortDay(day: string): string {
  return new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
}
