import { renderToString } from "react-dom/server";
import { MemoryRouter } from "react-router";
import { expect, test, vi } from "vitest";

import { addresses } from "@/api/addresses";

import { useFocus } from "./context";
import { apiUrls } from "./queries";
import { asQuery } from "./RunsPage";

function focusAt(search: string) {
  const report = vi.fn<(focus: ReturnType<typeof useFocus>) => null>(() => null);
  const Probe = () => report(useFocus());
  renderToString(
    <MemoryRouter initialEntries={[`/runs/1${search}`]}>
      <Probe />
    </MemoryRouter>,
  );
  return report.mock.lastCall![0];
}

test.each([
  ["", { step: null, panel: undefined }],
  ["?panel=step&step=each&item=0", { step: { node: "each", item: 0 }, panel: "step" }],
  ["?panel=unknown&step=each&item=-1", { step: { node: "each", item: null }, panel: undefined }],
])("the run page at %j selects %j", (search, focus) => expect(focusAt(search)).toMatchObject(focus));

test("the list's period becomes an instant, and an unknown one is ignored", () => {
  vi.setSystemTime("2026-03-08T12:00:00Z");
  const queries = [asQuery({ within: "week", only_roots: "true" }), asQuery({ within: "ever" })];
  vi.useRealTimers();
  expect(queries).toEqual([{ since: "2026-03-01T12:00:00.000Z", only_roots: true }, { only_roots: false }]);
});

test("names stay text in a URL", () => {
  expect(addresses.versions("a/b?é")).toBe("/workflows/a%2Fb%3F%C3%A9/versions");
  expect(addresses.runsOf("a&b")).toBe("/runs?workflow=a%26b");
  expect(apiUrls.stepValue("1", { node: "a#", item: 0 }, "input")).toBe(
    "/api/runs/1/steps/a%23/input?item=0",
  );
});
