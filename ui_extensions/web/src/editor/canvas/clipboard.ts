/**
 * Copying and pasting nodes. The clipboard holds a fragment of a workflow file, as YAML, so it can be pasted
 * into another workflow or a text editor.
 */

import { type Definition, INLINE_SECTIONS, type Position } from "@/api/definition";
import { fieldsOf, own } from "@/forms/values";
import { positionsOf } from "@/graph/layout";
import { shapesOf } from "@/graph/shapes";

import { type DocumentState, expandShorthand } from "../state/document";
import { childrenOf, childrenStartedBy, withChildren } from "../state/privateChildren";
import { parseYaml, writeYaml } from "../yaml";
import { addToGraph, freeId, moveNodes, removeFromGraph } from "./edits";

/** YAML for the selected nodes, the edges between them, and the inline entries and children they use. */
export function copySelection({ file, definition, diagram, selection }: DocumentState): string {
  const chosen = new Set(selection.nodes);
  const others = [...diagram.shapes.keys()].filter((id) => !chosen.has(id));
  const { nodes, edges } = moveNodes(
    removeFromGraph(definition, { nodes: others, edges: [] }),
    diagram.positions,
  );
  const entries = INLINE_SECTIONS.flatMap((section) =>
    Object.entries(fieldsOf(definition[section])).map(([name, entry]) => ({ section, name, entry })),
  );
  const named = new Set(stringsIn([nodes, ...childrenStartedBy(nodes, file).values()]));
  for (const name of named)
    for (const it of entries) if (it.name === name) stringsIn(it.entry).forEach((text) => named.add(text));
  const fragment: Definition = {};
  for (const { section, name, entry } of entries)
    if (named.has(name)) fragment[section] = { ...fieldsOf(fragment[section]), [name]: entry };
  const children = childrenStartedBy([fragment, nodes], file);
  return writeYaml({ ...(children.size > 0 ? withChildren(fragment, children) : fragment), nodes, edges })
    .text;
}

/** Parses pasted text, dropping its trigger if the workflow has one. Returns null if no node is left. */
export function parseFragment(text: string, { definition }: DocumentState): Definition | null {
  let fragment;
  try {
    fragment = expandShorthand(parseYaml(text).data);
  } catch {
    return null;
  }
  const triggers = (whole: Definition) =>
    whole.nodes!.filter(({ type }) => type === "trigger").map(({ id }) => id);
  if (triggers(definition).length > 0)
    fragment = removeFromGraph(fragment, { nodes: triggers(fragment), edges: [] });
  return fragment.nodes!.length > 0 ? fragment : null;
}

/** Maps each of the fragment's node ids that the workflow already uses to a free one. */
export function freeIds(fragment: Definition, { diagram }: DocumentState): Map<string, string> {
  const taken = new Set([...diagram.shapes.keys(), ...fragment.nodes!.map(({ id }) => id)]);
  const ids = new Map<string, string>();
  for (const { id } of fragment.nodes!.filter((node) => diagram.shapes.has(node.id))) {
    ids.set(
      id,
      freeId(id, (each) => taken.has(each)),
    );
    taken.add(ids.get(id)!);
  }
  return ids;
}

/**
 * Adds the fragment, with its top left corner at `place`. An inline entry of the same name is not replaced,
 * and a private child gets no entry that it already shares with its `file`.
 */
export function pasteFragment(
  definition: Definition,
  fragment: Definition,
  place: (height: number) => Position,
  file = definition,
): Definition {
  const shapes = shapesOf(fragment, new Map());
  const placed = [...positionsOf(shapes, fragment.edges!)];
  const [left, top] = [Math.min(...placed.map(([, { x }]) => x)), Math.min(...placed.map(([, { y }]) => y))];
  const corner = place(Math.max(...placed.map(([id, { y }]) => y + shapes.get(id)!.height)) - top);
  const moved = new Map(
    placed.map(([id, { x, y }]) => [id, { x: x - left + corner.x, y: y - top + corner.y }]),
  );
  const next = addToGraph(definition, moveNodes(fragment, moved).nodes!, fragment.edges!);
  for (const section of INLINE_SECTIONS) {
    const had = fieldsOf(definition[section]);
    const brought = Object.entries(fieldsOf(fragment[section])).filter(
      ([name]) => own(file[section], name) === undefined,
    );
    if (brought.length > 0) next[section] = { ...had, ...Object.fromEntries(brought), ...had };
  }
  return next;
}

/** The fragment's private children that the file lacks. */
export function newChildren(fragment: Definition, file: Definition): [string, Definition][] {
  return [...childrenOf(fragment)].filter(([name]) => own(file.workflows, name) === undefined);
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value ? Object.values(value).flatMap(stringsIn) : [];
}
