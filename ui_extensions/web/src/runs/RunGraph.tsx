/** A run's graph, marked with each node's status, the edges taken and any breakpoints. */

import { Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Panel } from "@xyflow/react";

import type { Schemas } from "@/api/client";
import type { Definition } from "@/api/definition";
import { Graph } from "@/graph/Graph";
import { duration } from "@/parts/format";
import { isOpen } from "@/parts/statuses";

import { useFocus, useRun } from "./context";
import { isMarked, nodeAt, toggleBreakpoint, useBreakpoints } from "./debug/breakpoints";
import { runQueries } from "./queries";
import { itemsDone } from "./words";

const MANY_NODES = 20;

function note(progress: Schemas["NodeProgress"]): string | undefined {
  const { reused, started_at, ended_at } = progress.step;
  if (reused) return "reused";
  if (progress.item_count !== null) return itemsDone(progress);
  return started_at && ended_at ? duration(Date.parse(ended_at) - Date.parse(started_at)) : undefined;
}

export function RunGraph({
  definition,
  setsBreakpoints,
}: {
  definition: Definition;
  setsBreakpoints: boolean;
}) {
  const { run } = useRun();
  const focus = useFocus();
  const isDebugged = run.debugged && isOpen(run.status);
  const { data } = useQuery({ ...runQueries.debugState(run.id), enabled: isDebugged });
  const debug = isDebugged ? data : undefined;
  const breakpoints = useBreakpoints();

  const nodes = new Map(run.nodes.map((progress) => [progress.step.node, progress]));
  const taken = new Set(run.taken_edges);
  const current = debug?.at && nodeAt(debug.at, run);

  return (
    <Graph
      definition={definition}
      minimap={(definition.nodes?.length ?? 0) > MANY_NODES}
      selected={focus.panel === "step" ? focus.step?.node : null}
      nodeMarks={(id) => {
        const progress = nodes.get(id);
        return {
          status: progress?.step.status,
          note: progress && note(progress),
          breakpoint: debug?.breakpoints.some((each) => isMarked(each, id, run)),
          current: id === current,
        };
      }}
      edgeMark={({ source }, index) => {
        if (taken.has(index)) return "taken";
        return !isOpen(run.status) || (nodes.get(source)?.step.ended_at && source !== current)
          ? "skipped"
          : undefined;
      }}
      onNodeClick={(node) =>
        setsBreakpoints
          ? breakpoints.mutate((all) => toggleBreakpoint(all, node, run))
          : focus.showStep({ node, item: null })
      }
    >
      {setsBreakpoints && (
        <Panel position="top-left">
          <Text size="xs" c="dimmed">
            Click a node to set or remove a breakpoint.
          </Text>
        </Panel>
      )}
    </Graph>
  );
}
