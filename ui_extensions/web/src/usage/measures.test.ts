import { expect, test } from "vitest";

import type { Schemas } from "@/api/client";

import { amountUsed, namedPeriods } from "./measures";

test.each([
  [2, 0, "$2.00"],
  [2, 1, "$2.00 + unknown"],
  [0, 1, "unknown"],
])("a cost of %s with %s unpriced turns is %j", (cost, unpriced_turns, text) => {
  expect(amountUsed("cost", { cost, unpriced_turns } as Schemas["Used"])).toBe(text);
});

test.each([
  ["2026-01-03T23:59:00Z", "This month", "2026-01-01", "2026-01-03"],
  ["2026-01-03T23:59:00Z", "Last month", "2025-12-01", "2025-12-31"],
  ["2026-01-03T23:59:00Z", "Last 7 days", "2025-12-28", "2026-01-03"],
  ["2028-03-31T00:00:00Z", "Last month", "2028-02-01", "2028-02-29"],
])("at %s, %j is %s to %s", (now, label, since, until) => {
  expect(namedPeriods(Date.parse(now))).toContainEqual({ label, since, until });
});
