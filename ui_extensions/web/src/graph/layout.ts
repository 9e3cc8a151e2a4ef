import { Graph, layout } from "@dagrejs/dagre";

import type { EdgeDefinition, Position } from "@/api/definition";

import { conditionOf, exitOffset, HEAD, type Shape, WIDTH } from "./shapes";

/** In a picture that runs from left to right, dagre's `left` is above its `right`. */
type Pair = { left: string; right: string };

const neighbours = (column: string[]) => column.slice(1).map((right, at) => ({ left: column[at]!, right }));

/**
 * What must lie above what, for edges not to cross as they leave a card: dagre knows nothing of handles.
 * `graph` was given its edges from the top handle down, each with its `exit`. `layered` is dagre's own copy.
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
    // In `layered`, each edge passes through a node of its own, unless a cycle has had it turned round.
    const bends = new Map(layered.successors(source)!.map((bend) => [layered.node(bend).edgeObj.w, bend]));
    pairs.push(...neighbours(targets.flatMap((target) => bends.get(target) ?? [])));

    const exit = (target: string) => graph.edge(source, target).exit;
    const columns = Map.groupBy(targets, (target) => layered.node(target).rank);
    for (const { left, right } of [...columns.values()].flatMap(neighbours)) {
      // Two cards may want opposite orders. The first has its way, since dagre cannot take both.
      if (exit(left) === exit(right) || isAbove(right, left)) continue;
      below.set(left, [...(below.get(left) ?? []), right]);
      pairs.push({ left, right });
    }
  }
  return pairs;
}

export const COLUMN = WIDTH + 48;
const GAP = 28;

type Shapes = Map<string, Shape>;

/** Positions from left to right, whatever the nodes' own are. */
export function layOut(shapes: Shapes, edges: EdgeDefinition[]): Map<string, Position> {
  const graph = new Graph()
    .setGraph({ rankdir: "LR", ranksep: COLUMN - WIDTH, nodesep: GAP })
    .setDefaultEdgeLabel(() => ({}));
  // Dagre keeps nodes in plain objects, where an id such as "constructor" is taken.
  const keys = new Map([...shapes.keys()].map((id, index) => [id, `n${index}`]));
  for (const [id, { height }] of shapes) graph.setNode(keys.get(id)!, { width: WIDTH, height });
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

  // Heads are put level, not middles, so that a chain's edges are straight.
  const positions = new Map<string, Position>();
  const floors = new Map<number, number>();
  for (const id of [...shapes.keys()].sort((one, other) => level(one) - level(other))) {
    const x = Math.round(middle(id).x - WIDTH / 2);
    const y = Math.max(level(id) - HEAD / 2, floors.get(x) ?? 0);
    floors.set(x, y + shapes.get(id)!.height + GAP);
    positions.set(id, { x, y });
  }
  return positions;
}

/** Each node's own position. One that has none goes beside its source; if none has any, all are laid out. */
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
    positions.set(id, freePlace({ x: beside.x + COLUMN, y: beside.y }, shapes, positions, height));
  }
  return positions;
}

/** The first place, from this one down, where a card covers no other. */
export function freePlace(
  wanted: Position,
  shapes: Shapes,
  positions: Map<string, Position>,
  height = HEAD * 2,
) {
  const column = [...positions].filter(([, { x }]) => Math.abs(x - wanted.x) < WIDTH + GAP);
  let y = wanted.y;
  for (const [id, other] of column.sort(([, one], [, next]) => one.y - next.y)) {
    const bottom = other.y + shapes.get(id)!.height + GAP;
    if (y < bottom && y + height > other.y) y = bottom;
  }
  return { x: wanted.x, y };
}
