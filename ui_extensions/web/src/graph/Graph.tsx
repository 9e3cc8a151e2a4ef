/** A read-only workflow graph, for runs, examples and marketplace copies. */

import { type KeyboardEvent, type ReactNode, useMemo } from "react";

import type { Definition, EdgeDefinition } from "@/api/definition";

import { cardOf, type EdgeMark, lineOf, type NodeMarks, useStableElements } from "./elements";
import { positionsOf } from "./layout";
import { expandOrchestratorMode, shapesOf } from "./shapes";
import { Surface } from "./Surface";

type Props = {
  /** Memoise it: a new object is laid out again. */
  definition: Definition;
  label?: string;
  nodeMarks?: (id: string) => NodeMarks | undefined;
  edgeMark?: (edge: EdgeDefinition, index: number) => EdgeMark | undefined;
  selected?: string | null;
  /** Also called for Enter and Space. */
  onNodeClick?: (id: string) => void;
  minimap?: boolean;
  children?: ReactNode;
};

/** It fills its parent, which needs a height. */
export function Graph({
  definition,
  label = "Graph",
  nodeMarks,
  edgeMark,
  selected,
  onNodeClick,
  ...surface
}: Props) {
  const { shapes, positions, edges } = useMemo(() => {
    const whole = expandOrchestratorMode(definition);
    const [shapes, edges] = [shapesOf(whole), whole.edges ?? []];
    return { shapes, edges, positions: positionsOf(shapes, edges) };
  }, [definition]);
  const cards = useStableElements(
    [...shapes].map(([id, shape]) => cardOf(shape, positions.get(id)!, id === selected, nodeMarks?.(id))),
  );
  const lines = useStableElements(
    edges.map((edge, index) => lineOf(edge, index, false, edgeMark?.(edge, index))),
  );

  function press({ key, target }: KeyboardEvent) {
    const node = (target as HTMLElement).closest<HTMLElement>(".react-flow__node");
    if (node && (key === "Enter" || key === " ")) onNodeClick?.(node.dataset.id!);
  }

  return (
    <Surface
      aria-label={label}
      nodes={cards}
      edges={lines}
      fitView
      nodesDraggable={false}
      nodesConnectable={false}
      nodesFocusable={Boolean(onNodeClick)}
      edgesFocusable={false}
      elementsSelectable={false}
      onNodeClick={onNodeClick && ((_, node) => onNodeClick(node.id))}
      onKeyDown={press}
      {...surface}
    />
  );
}
