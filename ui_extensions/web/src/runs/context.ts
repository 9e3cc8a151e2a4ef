import { createContext, use } from "react";
import { useSearchParams } from "react-router";

import type { Drafts } from "./live";
import type { Run, StepKey } from "./queries";

export const RunContext = createContext<{ run: Run; drafts: Drafts } | null>(null);

export function useRun() {
  return use(RunContext)!;
}

export type Panel = "result" | "step" | "debugger";

const PANELS: Panel[] = ["result", "step", "debugger"];

/** The step and the side panel that were chosen. They are in the address, so a link shows the same. */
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
