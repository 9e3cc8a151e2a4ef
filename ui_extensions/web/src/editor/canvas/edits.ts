/**
 * Edits to a workflow's graph: adding, moving, connecting, deleting and renaming. None changes its input.
 * Unchanged parts keep their identity, which lets the YAML writer keep their formatting.
 */

import type { Schemas } from "@/api/client";
import type { Definition, EdgeDefinition, NodeDefinition, Position } from "@/api/definition";
import { resolve, type Schema } from "@/forms/schema";
import { fieldsOf, isEqual, own } from "@/forms/values";
import { COLUMN_WIDTH } from "@/graph/layout";
import { conditionOf, ERROR, TIMEOUT } from "@/graph/shapes";

import type { Selection } from "../state/document";
import type { DraftRequests } from "../state/draft";
import type { Session } from "../state/session";
import { keepFormatting } from "../yaml";

export type Exit = { source: string; condition: string };
export type Link = Exit & { target: string };

/** The fields that a new node needs for its outcome handles to appear. */
const INITIAL_FIELDS = new Map<string, object>([
  ["code", { code: "async def main(input):\n    return input\n" }],
  ["condition", { when: "" }],
  ["decision", { question: "Go on?", outcomes: ["approve", "reject"] }],
]);

/** The outcome that continues the flow when a branching node is inserted into an edge. */
export const DEFAULT_OUTCOMES = new Map([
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
    ...INITIAL_FIELDS.get(type),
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

export function moveNodes(definition: Definition, positions: ReadonlyMap<string, Position>): Definition {
  const nodes = definition.nodes!.map((node) => {
    const position = positions.get(node.id);
    if (!position || (position.x === node.position?.x && position.y === node.position.y)) return node;
    return keepFormatting({ ...node, position: rounded(position) }, node);
  });
  return { ...definition, nodes };
}

export function addToGraph(
  definition: Definition,
  nodes: NodeDefinition[],
  edges: EdgeDefinition[],
): Definition {
  return { ...definition, nodes: [...definition.nodes!, ...nodes], edges: [...definition.edges!, ...edges] };
}

/** Splits the edge at `index` with `node`. Nodes at or beyond its position move one column to the right. */
export function insertNode(
  definition: Definition,
  node: NodeDefinition,
  index: number,
  condition: string,
): Definition {
  const edge = definition.edges![index]!;
  const later = definition.nodes!.filter(({ position }) => position && position.x >= node.position!.x);
  const moved = new Map(
    later.map(({ id, position }) => [id, { ...position!, x: position!.x + COLUMN_WIDTH }]),
  );
  const halves = [
    keepFormatting({ ...edge, target: node.id }, edge),
    edgeOf({ source: node.id, target: edge.target, condition }),
  ];
  return {
    ...addToGraph(moveNodes(definition, moved), [node], []),
    edges: definition.edges!.toSpliced(index, 1, ...halves),
  };
}

export function edgeOf({ source, target, condition }: Link, old?: EdgeDefinition): EdgeDefinition {
  const edge: EdgeDefinition = { ...old, source, target, condition };
  if (!condition) delete edge.condition;
  return keepFormatting(edge, old);
}

/** Why this edge cannot be added, or cannot replace the edge at index `replacing`. Null if it can. */
export function connectionError(edges: EdgeDefinition[], link: Link, replacing?: number): string | null {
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

export function removeFromGraph(definition: Definition, selection: Selection): Definition {
  const [ids, indexes] = [new Set(selection.nodes), new Set(selection.edges)];
  const stays = (edge: EdgeDefinition, index: number) =>
    !indexes.has(index) && !ids.has(edge.source) && !ids.has(edge.target);
  // Deleted ids stay in `required_sources`, where validation reports them. Removing one silently could let a
  // payment run without its approval.
  const nodes = definition.nodes!.filter((node) => !ids.has(node.id));
  return { ...definition, nodes, edges: definition.edges!.filter(stays) };
}

type Ids = Map<string, string>;

/** Renames nodes everywhere. The server rewrites the expressions, since only it can parse them. */
export async function renameNodes(
  definition: Definition,
  ids: Ids,
  requests: DraftRequests,
): Promise<Definition> {
  if (ids.size === 0) return definition;
  const next = await rewriteExpressions(definition, { ids: Object.fromEntries(ids) }, requests);
  const now = (id: string) => ids.get(id) ?? id;

  function renameNode(node: NodeDefinition) {
    const sources = node.required_sources;
    const required = Array.isArray(sources) &&
      sources.some((id) => ids.has(id)) && { required_sources: sources.map(now) };
    return ids.has(node.id) || required
      ? keepFormatting({ ...node, id: now(node.id), ...required }, node)
      : node;
  }

  function renameEnds(edge: EdgeDefinition) {
    if (!ids.has(edge.source) && !ids.has(edge.target)) return edge;
    return keepFormatting({ ...edge, source: now(edge.source), target: now(edge.target) }, edge);
  }

  return { ...next, nodes: next.nodes!.map(renameNode), edges: next.edges!.map(renameEnds) };
}

export function renameNode({ document, draft, requests }: Session, old: string, id: string): Promise<void> {
  // Queued with the saves, so that a click on Publish that blurs the id field publishes the new id.
  return draft.enqueue(async () => {
    for (;;) {
      const { definition, diagram } = document.flush();
      if (!diagram.shapes.has(old) || diagram.shapes.has(id)) return;
      const next = await renameNodes(definition, new Map([[old, id]]), requests);
      const { definition: present, selection } = document.flush();
      const nodes = selection.nodes.map((each) => (each === old ? id : each));
      if (present === definition) return document.change(next, undefined, { ...selection, nodes });
    }
  });
}

/** Renames a private child and every call of it, and opens it under its new name. */
export function renameChild(
  { document, draft, requests }: Session,
  old: string,
  name: string,
): Promise<void> {
  return draft.enqueue(async () => {
    for (;;) {
      const { parsed } = document.flush();
      const next = await rewriteExpressions(parsed.data, { workflows: { [old]: name } }, requests);
      const children = Object.entries(fieldsOf(next.workflows)).map(([key, child]) => [
        key === old ? name : key,
        child,
      ]);
      if (document.flush().parsed === parsed)
        return document.changeFile({ ...next, workflows: Object.fromEntries(children) }, name);
    }
  });
}

type OutcomeRenaming = { node: string; old: string; name: string; typedAt: string };

/** Renames an outcome's handle at once, then the expressions that compare with it, in the same undo step. */
export async function renameOutcome({ document, draft, requests }: Session, renaming: OutcomeRenaming) {
  const { node, old, name, typedAt } = renaming;
  document.renameHandle(node, old, name);
  if (old === name || !/[.['"]outcome\b/.test(document.getState().text)) return;
  const follow = async () => {
    for (;;) {
      const { definition } = document.flush();
      const next = await rewriteExpressions(definition, { outcomes: { [node]: { [old]: name } } }, requests);
      if (next === definition) return;
      if (document.flush().definition === definition) return document.change(next, typedAt);
    }
  };
  // If this fails, validation reports the comparisons that still use the old name.
  await draft.enqueue(follow).catch(() => {});
}

async function rewriteExpressions(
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
  return keepFormatting(
    Array.isArray(value) ? value.with(Number(step), part) : { ...value, [step]: part },
    value,
  );
}

type NodeWithEdges = { node: NodeDefinition; edges: EdgeDefinition[] };

/**
 * The state of typing in one outcome field: `from` before the first keystroke, `to` after the last, and
 * `name`, the condition that the edges have now.
 */
export type OutcomeTyping = { path: string; from: NodeWithEdges; to: NodeWithEdges; name: string };

const textOf = (value: unknown) => (typeof value === "object" ? "" : String(value ?? ""));

/** The outcome names in a value, each with the form path of its field. */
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
  // `on_deadline` picks an outcome and defines none. Without it, a deadline has the implicit outcome
  // "timeout".
  names.delete(".on_deadline");
  if (node.deadline_seconds && node.on_deadline == null) names.set("", TIMEOUT);
  return names;
}

/**
 * Keeps edges attached to an outcome while its name is typed. `typed` is the node after a keystroke in the
 * field at `path`; the result is undefined if that field names no outcome. Each keystroke starts again from
 * the state before the first, because a half-typed name may equal another outcome's name.
 */
export function followOutcome(
  now: NodeWithEdges,
  typed: NodeDefinition,
  path: string,
  root: Schema,
  last?: OutcomeTyping,
) {
  const names = outcomesOf(typed, root);
  const wanted = names.get(path);
  if (wanted === undefined) return undefined;
  const fingerprint = ({ node, edges }: NodeWithEdges) => [
    node.id,
    outcomesOf(node, root).get(path),
    node.on_deadline,
    edges.map((edge) => [edge.source, edge.target, edge.condition]),
  ];
  const ongoing = last?.path === path && isEqual(fingerprint(last.to), fingerprint(now)) ? last : undefined;
  const from = ongoing?.from ?? now;
  const old = outcomesOf(from.node, root).get(path) ?? "";

  names.delete(path);
  const taken = new Set(["", ERROR, ...names.values()]);
  // Do not move edges if another field still defines the old name, or already defines the new one.
  const name = taken.has(old) || taken.has(wanted) ? old : wanted;
  const follows = (value: unknown) => name !== old && textOf(value) === old;
  // Start from the current edges: `renameOutcome` may have rewritten their mappings meanwhile.
  const edges = now.edges.map((edge, index) => {
    const first = from.edges[index]!;
    const condition = first.source === typed.id && follows(conditionOf(first)) ? name : first.condition;
    return condition === edge.condition ? edge : keepFormatting({ ...edge, condition }, edge);
  });
  const picked = typed.type === "decision" ? from.node.on_deadline : undefined;
  const node = picked === undefined ? typed : { ...typed, on_deadline: follows(picked) ? name : picked };
  return { path, from, to: { node, edges }, name, was: ongoing?.name ?? old };
}
