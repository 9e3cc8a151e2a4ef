import type { Definition, Position } from "@/api/definition";
import { positionsOf } from "@/graph/layout";
import { shapesOf } from "@/graph/shapes";

import { type DocumentState, unfolded } from "../state/document";
import { isFields, read, write } from "../yaml";
import { added, freeId, placed, without } from "./edits";

/** Nodes travel as a piece of a workflow file, so they can be pasted into another workflow or an editor. */

const SECTIONS = ["agents", "prompts", "tools"];

/** The selected nodes, the edges between them, and the workflow's own entries that they name. */
export function copied({ definition, picture, selection }: DocumentState): string {
  const chosen = new Set(selection.nodes);
  const others = [...picture.shapes.keys()].filter((id) => !chosen.has(id));
  const { nodes, edges } = placed(without(definition, { nodes: others, edges: [] }), picture.positions);
  const entries = SECTIONS.flatMap((section) =>
    Object.entries(entriesOf(definition, section)).map(([name, entry]) => ({ section, name, entry })),
  );
  const named = new Set(texts(nodes));
  for (const name of named)
    for (const it of entries) if (it.name === name) texts(it.entry).forEach((text) => named.add(text));
  const piece: Definition = {};
  for (const { section, name, entry } of entries)
    if (named.has(name)) piece[section] = { ...entriesOf(piece, section), [name]: entry };
  return write({ ...piece, nodes, edges }).text;
}

/** What a text holds that this workflow can take, which is no second trigger. Null if that is nothing. */
export function pieceIn(text: string, { definition }: DocumentState): Definition | null {
  let piece;
  try {
    piece = unfolded(read(text).written);
  } catch {
    return null;
  }
  const triggers = (whole: Definition) =>
    whole.nodes!.filter(({ type }) => type === "trigger").map(({ id }) => id);
  if (triggers(definition).length > 0) piece = without(piece, { nodes: triggers(piece), edges: [] });
  return piece.nodes!.length > 0 ? piece : null;
}

/** A free id for each node of the piece whose own is taken. */
export function freeIds(piece: Definition, { picture }: DocumentState): Map<string, string> {
  const taken = new Set([...picture.shapes.keys(), ...piece.nodes!.map(({ id }) => id)]);
  const ids = new Map<string, string>();
  for (const { id } of piece.nodes!.filter((node) => picture.shapes.has(node.id))) {
    ids.set(
      id,
      freeId(id, (each) => taken.has(each)),
    );
    taken.add(ids.get(id)!);
  }
  return ids;
}

/** `place` says where the piece's top left corner goes. The workflow's entries win over the piece's. */
export function pasted(
  definition: Definition,
  piece: Definition,
  place: (height: number) => Position,
): Definition {
  const shapes = shapesOf(piece, new Map());
  const own = [...positionsOf(shapes, piece.edges!)];
  const [left, top] = [Math.min(...own.map(([, { x }]) => x)), Math.min(...own.map(([, { y }]) => y))];
  const corner = place(Math.max(...own.map(([id, { y }]) => y + shapes.get(id)!.height)) - top);
  const moved = new Map(own.map(([id, { x, y }]) => [id, { x: x - left + corner.x, y: y - top + corner.y }]));
  const next = added(definition, placed(piece, moved).nodes!, piece.edges!);
  for (const section of SECTIONS) {
    const [brought, had] = [entriesOf(piece, section), entriesOf(definition, section)];
    if (Object.keys(brought).length > 0) next[section] = { ...had, ...brought, ...had };
  }
  return next;
}

function entriesOf(definition: Definition, section: string) {
  const entries = definition[section];
  return isFields(entries) ? entries : {};
}

function texts(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value ? Object.values(value).flatMap(texts) : [];
}
