import { type KeyboardEvent, type ReactNode, useMemo } from "react";

import type { Definition, EdgeDefinition } from "@/api/definition";

import { card, type EdgeMark, line, type NodeMarks, useKept } from "./elements";
import { positionsOf } from "./layout";
import { shapesOf, withNodes } from "./shapes";
import { Surface } from "./Surface";

type Props = {
  /** Keep its identity between renders, or it is laid out again. */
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

/** A workflow to look at. It fills its parent, which needs a height. */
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
    const whole = withNodes(definition);
    const [shapes, edges] = [shapesOf(whole), whole.edges ?? []];
    return { shapes, edges, positions: positionsOf(shapes, edges) };
  }, [definition]);
  const cards = useKept(
    [...shapes].map(([id, shape]) => card(shape, positions.get(id)!, id === selected, nodeMarks?.(id))),
  );
  const lines = useKept(edges.map((edge, index) => line(edge, index, false, edgeMark?.(edge, index))));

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
