/** Positions a workflow's cards: automatic left-to-right layout with dagre, and free spots for new nodes. */

import { Graph, layout } from "@dagrejs/dagre";

import type { EdgeDefinition, Position } from "@/api/definition";

import { CARD_WIDTH, conditionOf, exitOffset, HEADER_HEIGHT, type Shape } from "./shapes";

/** An ordering constraint. In a left-to-right layout, dagre puts `left` above `right`. */
type Pair = { left: string; right: string };

const neighbours = (column: string[]) => column.slice(1).map((right, at) => ({ left: column[at]!, right }));

/**
 * Ordering constraints that keep edges from crossing as they leave a card, since dagre ignores handles.
 * `graph` has its edges in handle order, each with its `exit` offset. `layered` is dagre's working copy.
 */
function handleOrder(graph: Graph, layered: Graph): Pair[] {
  const pairs: Pair[] = [];
  const below = new Map<string, string[]>();

  function isAbove(one: string, other: string) {
    const reached = new Set([one]);
    for (const id of reached) for (const next of below.get(id) ?? []) reached.add(next);
    return reached.has(other);
  }

  for (const source of graph.nodes()) {
    const targets = graph.successors(source)!;
    // In `layered`, each edge passes through a dummy node, unless dagre reversed it to break a cycle.
    const bends = new Map(layered.successors(source)!.map((bend) => [layered.node(bend).edgeObj.w, bend]));
    pairs.push(...neighbours(targets.flatMap((target) => bends.get(target) ?? [])));

    const exit = (target: string) => graph.edge(source, target).exit;
    const columns = Map.groupBy(targets, (target) => layered.node(target).rank);
    for (const { left, right } of [...columns.values()].flatMap(neighbours)) {
      // Two cards may need opposite orders. The first wins, since dagre cannot satisfy both.
      if (exit(left) === exit(right) || isAbove(right, left)) continue;
      below.set(left, [...(below.get(left) ?? []), right]);
      pairs.push({ left, right });
    }
  }
  return pairs;
}

export const COLUMN_WIDTH = CARD_WIDTH + 48;
const GAP = 28;

type Shapes = Map<string, Shape>;

/** Lays out every node from left to right, ignoring stored positions. */
export function layOut(shapes: Shapes, edges: EdgeDefinition[]): Map<string, Position> {
  const graph = new Graph()
    .setGraph({ rankdir: "LR", ranksep: COLUMN_WIDTH - CARD_WIDTH, nodesep: GAP })
    .setDefaultEdgeLabel(() => ({}));
  // Dagre keeps nodes in plain objects, where an id such as "constructor" would clash.
  const keys = new Map([...shapes.keys()].map((id, index) => [id, `n${index}`]));
  for (const [id, { height }] of shapes) graph.setNode(keys.get(id)!, { width: CARD_WIDTH, height });
  const drawn = edges.filter(({ source, target }) => keys.has(source) && keys.has(target));
  const offset = (edge: EdgeDefinition) => exitOffset(shapes.get(edge.source)!, conditionOf(edge));
  drawn.sort((one, other) => offset(one) - offset(other));
  for (const edge of drawn)
    graph.setEdge(keys.get(edge.source)!, keys.get(edge.target)!, { exit: offset(edge) });
  layout(graph, {
    customOrder: (layered, order) => order(layered, { constraints: handleOrder(graph, layered) }),
  });
  const middle = (id: string) => graph.node(keys.get(id)!) as Position;
  const level = (id: string) => Math.round(middle(id).y);

  // Align the cards' headers, not their centres, so that the edges of a chain are straight.
  const positions = new Map<string, Position>();
  const floors = new Map<number, number>();
  for (const id of [...shapes.keys()].sort((one, other) => level(one) - level(other))) {
    const x = Math.round(middle(id).x - CARD_WIDTH / 2);
    const y = Math.max(level(id) - HEADER_HEIGHT / 2, floors.get(x) ?? 0);
    floors.set(x, y + shapes.get(id)!.height + GAP);
    positions.set(id, { x, y });
  }
  return positions;
}

/** The stored positions. A node without one goes beside its source; if no node has one, all are laid out. */
export function positionsOf(shapes: Shapes, edges: EdgeDefinition[]): Map<string, Position> {
  const positions = new Map<string, Position>();
  for (const [id, { node }] of shapes)
    if (Number.isFinite(node.position?.x) && Number.isFinite(node.position?.y))
      positions.set(id, node.position!);
  if (positions.size === 0) return layOut(shapes, edges);
  for (const [id, { height }] of shapes) {
    if (positions.has(id)) continue;
    const source = edges.find((edge) => edge.target === id && positions.has(edge.source))?.source;
    const beside = source === undefined ? [...positions.values()].at(-1)! : positions.get(source)!;
    positions.set(id, freePlace({ x: beside.x + COLUMN_WIDTH, y: beside.y }, shapes, positions, height));
  }
  return positions;
}

/** The first position at or below `wanted` where a card overlaps no other. */
export function freePlace(
  wanted: Position,
  shapes: Shapes,
  positions: Map<string, Position>,
  height = HEADER_HEIGHT * 2,
) {
  const column = [...positions].filter(([, { x }]) => Math.abs(x - wanted.x) < CARD_WIDTH + GAP);
  let y = wanted.y;
  for (const [id, other] of column.sort(([, one], [, next]) => one.y - next.y)) {
    const bottom = other.y + shapes.get(id)!.height + GAP;
    if (y < bottom && y + height > other.y) y = bottom;
  }
  return { x: wanted.x, y };
}
