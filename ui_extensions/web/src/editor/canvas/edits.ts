import type { Schemas } from "@/api/client";
import type { Definition, EdgeDefinition, NodeDefinition, Position } from "@/api/definition";
import { resolve, type Schema } from "@/forms/schema";
import { own, same } from "@/forms/values";
import { COLUMN } from "@/graph/layout";
import { conditionOf, ERROR, TIMEOUT } from "@/graph/shapes";

import type { Selection } from "../state/document";
import type { DraftRequests } from "../state/draft";
import type { Session } from "../state/session";
import { inherit } from "../yaml";

/** Changes to a graph. Each returns a new definition, which shares whatever it leaves alone. */

export type Exit = { source: string; condition: string };
export type Link = Exit & { target: string };

/** Enough for a new node to have its handles. */
const FIRST_FIELDS = new Map<string, object>([
  ["condition", { when: "" }],
  ["decision", { question: "Go on?", outcomes: ["approve", "reject"] }],
]);

/** The outcome on which a new node goes on, if it has outcomes. */
export const FIRST_OUTCOMES = new Map([
  ["condition", "true"],
  ["decision", "approve"],
]);

export function newNode(
  type: string,
  taken: ReadonlyMap<string, unknown>,
  position: Position,
): NodeDefinition {
  return {
    id: freeId(type, (id) => taken.has(id)),
    type,
    ...FIRST_FIELDS.get(type),
    position: rounded(position),
  };
}

export function freeId(wanted: string, isTaken: (id: string) => boolean): string {
  const stem = wanted.replace(/_\d+$/, "").slice(0, 120);
  let id = wanted;
  for (let count = 2; isTaken(id); count++) id = `${stem}_${count}`;
  return id;
}

export const rounded = ({ x, y }: Position) => ({ x: Math.round(x), y: Math.round(y) });

export function placed(definition: Definition, positions: ReadonlyMap<string, Position>): Definition {
  const nodes = definition.nodes!.map((node) => {
    const position = positions.get(node.id);
    if (!position || (position.x === node.position?.x && position.y === node.position.y)) return node;
    return inherit({ ...node, position: rounded(position) }, node);
  });
  return { ...definition, nodes };
}

export function added(definition: Definition, nodes: NodeDefinition[], edges: EdgeDefinition[]): Definition {
  return { ...definition, nodes: [...definition.nodes!, ...nodes], edges: [...definition.edges!, ...edges] };
}

/** The node goes where the edge's target was, and all from there on make room. The edge now leads to it. */
export function inserted(
  definition: Definition,
  node: NodeDefinition,
  index: number,
  condition: string,
): Definition {
  const edge = definition.edges![index]!;
  const later = definition.nodes!.filter(({ position }) => position && position.x >= node.position!.x);
  const moved = new Map(later.map(({ id, position }) => [id, { ...position!, x: position!.x + COLUMN }]));
  const halves = [
    inherit({ ...edge, target: node.id }, edge),
    edgeOf({ source: node.id, target: edge.target, condition }),
  ];
  return {
    ...added(placed(definition, moved), [node], []),
    edges: definition.edges!.toSpliced(index, 1, ...halves),
  };
}

export function edgeOf({ source, target, condition }: Link, old?: EdgeDefinition): EdgeDefinition {
  const edge: EdgeDefinition = { ...old, source, target, condition };
  if (!condition) delete edge.condition;
  return inherit(edge, old);
}

/** Why this edge cannot be added, or take the place of the one at that index. Null if it can. */
export function obstacle(edges: EdgeDefinition[], link: Link, replacing?: number): string | null {
  const leaving = Map.groupBy(
    edges.filter((_, index) => index !== replacing),
    (edge) => edge.source,
  );
  if (
    leaving
      .get(link.source)
      ?.some((edge) => edge.target === link.target && conditionOf(edge) === link.condition)
  )
    return "These nodes are already connected in this way.";
  const reached = new Set([link.target]);
  for (const id of reached) for (const edge of leaving.get(id) ?? []) reached.add(edge.target);
  return reached.has(link.source) ? "That would make a cycle. To loop, use a state machine." : null;
}

export function without(definition: Definition, selection: Selection): Definition {
  const [ids, indexes] = [new Set(selection.nodes), new Set(selection.edges)];
  const stays = (edge: EdgeDefinition, index: number) =>
    !indexes.has(index) && !ids.has(edge.source) && !ids.has(edge.target);
  // A node that required a deleted one keeps saying so, and is refused: dropping it could unguard a payment.
  const nodes = definition.nodes!.filter((node) => !ids.has(node.id));
  return { ...definition, nodes, edges: definition.edges!.filter(stays) };
}

type Ids = Map<string, string>;

/** The definition with new ids for these nodes. Only the server can tell which expressions read them. */
export async function renamed(
  definition: Definition,
  ids: Ids,
  requests: DraftRequests,
): Promise<Definition> {
  if (ids.size === 0) return definition;
  const next = await rewritten(definition, { ids: Object.fromEntries(ids) }, requests);
  const now = (id: string) => ids.get(id) ?? id;

  function renameNode(node: NodeDefinition) {
    const sources = node.required_sources;
    const required = Array.isArray(sources) &&
      sources.some((id) => ids.has(id)) && { required_sources: sources.map(now) };
    return ids.has(node.id) || required ? inherit({ ...node, id: now(node.id), ...required }, node) : node;
  }

  function renameEnds(edge: EdgeDefinition) {
    if (!ids.has(edge.source) && !ids.has(edge.target)) return edge;
    return inherit({ ...edge, source: now(edge.source), target: now(edge.target) }, edge);
  }

  return { ...next, nodes: next.nodes!.map(renameNode), edges: next.edges!.map(renameEnds) };
}

export function renameNode({ document, draft, requests }: Session, old: string, id: string): Promise<void> {
  // In turn, so that a click on Publish which ended the typing publishes the new id.
  return draft.inTurn(async () => {
    for (;;) {
      const { definition, picture } = document.settle();
      if (!picture.shapes.has(old) || picture.shapes.has(id)) return;
      const next = await renamed(definition, new Map([[old, id]]), requests);
      const { definition: present, selection } = document.settle();
      const nodes = selection.nodes.map((each) => (each === old ? id : each));
      if (present === definition) return document.change(next, undefined, { ...selection, nodes });
    }
  });
}

type OutcomeRenaming = { node: string; old: string; name: string; typedAt: string };

/** Has the handle follow an outcome at once, and the expressions that compare with it in the same undo step. */
export async function renameOutcome({ document, draft, requests }: Session, renaming: OutcomeRenaming) {
  const { node, old, name, typedAt } = renaming;
  document.renameHandle(node, old, name);
  if (old === name || !/[.['"]outcome\b/.test(document.getState().text)) return;
  const follow = async () => {
    for (;;) {
      const { definition } = document.settle();
      const next = await rewritten(definition, { outcomes: { [node]: { [old]: name } } }, requests);
      if (next === definition) return;
      if (document.settle().definition === definition) return document.change(next, typedAt);
    }
  };
  // A comparison that is left behind is an error that the check of the text shows.
  await draft.inTurn(follow).catch(() => {});
}

async function rewritten(
  definition: Definition,
  names: Omit<Schemas["Renaming"], "text">,
  requests: DraftRequests,
) {
  const { items } = await requests.renaming({ text: JSON.stringify(definition), ...names });
  return items.reduce((whole, { path, text }) => withText(whole, path, text) as Definition, definition);
}

function withText(value: unknown, [step, ...rest]: (string | number)[], text: string): unknown {
  if (step === undefined) return text;
  // The server reads a misspelt field under its right name, which is not in the file.
  if (typeof value !== "object" || value === null || !Object.hasOwn(value, step)) return value;
  const part = withText((value as Record<string, unknown>)[step], rest, text);
  return inherit(Array.isArray(value) ? value.with(Number(step), part) : { ...value, [step]: part }, value);
}

/** Keeps a node's edges with an outcome whose name is being typed. */

type Wired = { node: NodeDefinition; edges: EdgeDefinition[] };

/** The typing in one field. `from` is how all was before it, and `name` is where the edges are now. */
export type Renaming = { path: string; from: Wired; to: Wired; name: string };

const textOf = (value: unknown) => (typeof value === "object" ? "" : String(value ?? ""));

/** The names in a value's outcome fields, by the paths that the form has for them. */
function namesIn(value: unknown, given: unknown, root: Schema, path = ""): [string, string][] {
  const schema = resolve(given, root);
  if (schema["x-text"]) return [[path, textOf(value ?? schema.default)]];
  if (Array.isArray(value))
    return value.flatMap((item, index) => namesIn(item, schema.items, root, `${path}[${index}]`));
  return Object.entries(value ? (schema.properties ?? {}) : {}).flatMap(([name, field]) =>
    namesIn(own(value, name), field, root, `${path}.${name}`),
  );
}

function outcomesOf(node: NodeDefinition, root: Schema): Map<string, string> {
  const names = new Map(namesIn(node, own(root.$defs, `node_${node.type}`), root));
  if (node.type !== "decision") return names;
  // This field gives no outcome, but picks one. Without it, a deadline has an outcome that no field names.
  names.delete(".on_deadline");
  if (node.deadline_seconds && node.on_deadline == null) names.set("", TIMEOUT);
  return names;
}

/**
 * What a keystroke at `path`, which made `typed` of the node, does to the edges. Nothing if no outcome is there.
 * Each keystroke starts again from before the first, since half of a name may be the whole of another.
 */
export function followOutcome(
  now: Wired,
  typed: NodeDefinition,
  path: string,
  root: Schema,
  last?: Renaming,
) {
  const names = outcomesOf(typed, root);
  const wanted = names.get(path);
  if (wanted === undefined) return undefined;
  const gist = ({ node, edges }: Wired) => [
    node.id,
    outcomesOf(node, root).get(path),
    node.on_deadline,
    edges.map((edge) => [edge.source, edge.target, edge.condition]),
  ];
  const ongoing = last?.path === path && same(gist(last.to), gist(now)) ? last : undefined;
  const from = ongoing?.from ?? now;
  const old = outcomesOf(from.node, root).get(path) ?? "";

  names.delete(path);
  const taken = new Set(["", ERROR, ...names.values()]);
  // Edges stay with an old name that is still given, and do not join those of another outcome.
  const name = taken.has(old) || taken.has(wanted) ? old : wanted;
  const follows = (value: unknown) => name !== old && textOf(value) === old;
  // What an edge carries may have changed meanwhile, if it compares with the outcome.
  const edges = now.edges.map((edge, index) => {
    const first = from.edges[index]!;
    const condition = first.source === typed.id && follows(conditionOf(first)) ? name : first.condition;
    return condition === edge.condition ? edge : inherit({ ...edge, condition }, edge);
  });
  const picked = typed.type === "decision" ? from.node.on_deadline : undefined;
  const node = picked === undefined ? typed : { ...typed, on_deadline: follows(picked) ? name : picked };
  return { path, from, to: { node, edges }, name, was: ongoing?.name ?? old };
}
