/** What the parts of the run page share: the run, and the selected step and side panel. */

import { createContext, use } from "react";
import { useSearchParams } from "react-router";

import type { StreamedText } from "./live";
import type { Run, StepKey } from "./queries";

export const RunContext = createContext<{ run: Run; streamed: StreamedText } | null>(null);

export function useRun() {
  return use(RunContext)!;
}

export type Panel = "result" | "step" | "debugger";

const PANELS: Panel[] = ["result", "step", "debugger"];

/** The selected step and side panel. They are kept in the URL, so a shared link opens the same view. */
export function useFocus() {
  const [search, setSearch] = useSearchParams();
  const node = search.get("step");
  const item = search.get("item") ?? "";

  function change(to: Record<string, string | null>) {
    const all = Object.entries({ ...Object.fromEntries(search), ...to });
    setSearch(
      all.filter((entry): entry is [string, string] => entry[1] !== null),
      { replace: true },
    );
  }

  return {
    step: node ? { node, item: /^\d{1,9}$/.test(item) ? Number(item) : null } : null,
    panel: PANELS.find((panel) => panel === search.get("panel")),
    showPanel: (panel: Panel) => change({ panel }),
    showStep: (step: StepKey) =>
      change({ panel: "step", step: step.node, item: step.item === null ? null : String(step.item) }),
  };
}
