import { expect, test } from "vitest";

import type { Schemas } from "@/api/client";

import type { Run } from "../queries";
import { isMarked, nodeAt, toggleBreakpoint } from "./breakpoints";

const ROOT = { id: "root", parent_path: [] as string[] } as Run;
const CHILD = { id: "child", parent_path: ["outer"] } as Run;

test("one click sets a breakpoint and another removes it", () => {
  const set = toggleBreakpoint([{ stepName: "other" }], "pay", ROOT);
  expect(set).toEqual([{ stepName: "other" }, { stepName: "pay" }]);
  expect(toggleBreakpoint(set, "pay", ROOT)).toEqual([{ stepName: "other" }]);
});

test("a click disables a breakpoint with a condition, and does not delete it", () => {
  const custom = { stepName: "pay", condition: "$.input.total > 100" };
  const off = toggleBreakpoint([custom], "pay", ROOT);
  expect(off).toEqual([{ ...custom, enabled: false }]);
  expect(toggleBreakpoint(off, "pay", ROOT)).toEqual([{ ...custom, enabled: true }]);
});

test("a breakpoint with a call path marks only the run on that path", () => {
  const marks = (parentPath: string[] | null) =>
    [ROOT, CHILD].map((run) => isMarked({ stepName: "PAY", parentPath }, "pay", run));
  expect(marks(null)).toEqual([true, true]);
  expect(marks([])).toEqual([true, false]);
  expect(marks(["outer"])).toEqual([false, true]);
});

test("a pause in a child run shows at the node that leads to it", () => {
  const at = { run_id: "grandchild", stepName: "pay", parentPath: ["outer", "inner"] } as Schemas["Position"];
  expect([ROOT, CHILD].map((run) => nodeAt(at, run))).toEqual(["outer", "inner"]);
  expect(nodeAt(at, { ...CHILD, parent_path: ["elsewhere"] })).toBeUndefined();
});
