import { createStore } from "zustand";

import type { Problem, Schemas } from "@/api/client";
import type { Definition, Position } from "@/api/definition";
import { positionsOf } from "@/graph/layout";
import { conditionOf, type Outcomes, type Shape, shapesOf, withNodes } from "@/graph/shapes";

import { inherit, read, type Reading, write } from "../yaml";

type Picture = { shapes: Map<string, Shape>; positions: Map<string, Position>; outline: string };

/** The cards and where they are. Laying out is slow, so it is not done again for a change within a node. */
function pictureOf(definition: Definition, outcomes: Outcomes, before?: Picture): Picture {
  const [shapes, edges] = [shapesOf(definition, outcomes), definition.edges ?? []];
  const outline = JSON.stringify([
    [...shapes].map(([id, { height, node }]) => [id, height, node.position]),
    edges.map((edge) => [edge.source, edge.target, shapes.get(edge.source)?.rows.indexOf(conditionOf(edge))]),
  ]);
  return {
    shapes,
    outline,
    positions: outline === before?.outline ? before.positions : positionsOf(shapes, edges),
  };
}

/** What the canvas and the panels work on: a definition that has nodes and edges. */
export function unfolded(written: Definition): Definition {
  const whole = withNodes(written);
  if (whole !== written) inherit(whole.nodes![1]!, written.orchestrator);
  return whole.nodes && whole.edges
    ? whole
    : { ...whole, nodes: whole.nodes ?? [], edges: whole.edges ?? [] };
}

/** What to write. A file keeps `mode: orchestrator` for as long as that can say all there is. */
function folded(next: Definition, written: Definition): Definition {
  const was = withNodes(written);
  if (was === written || next.nodes?.length !== 3) return next;
  const { nodes, edges, ...rest } = next;
  const { id, type, position, required_sources, ...block } = nodes[1]!;
  const around = JSON.stringify([nodes[0], nodes[2], edges, id, type, position, required_sources]);
  const implied = [was.nodes![0], was.nodes![2], was.edges, "orchestrator", "orchestrator", null, null];
  return around === JSON.stringify(implied) ? { ...rest, mode: "orchestrator", orchestrator: block } : next;
}

const MOST_STEPS = 200;
const TYPING_PAUSE_MS = 1_000;

/** Node ids, and indexes of edges. */
export type Selection = { nodes: string[]; edges: number[] };
const NOTHING: Selection = { nodes: [], edges: [] };

type Step = { text: string; reading: Reading };

export type DocumentState = Step & {
  /** The text cannot be drawn, and `reading` is of the last one that could. Only typing changes it then. */
  isBroken: boolean;
  definition: Definition;
  picture: Picture;
  selection: Selection;
  past: Step[];
  future: Step[];
  problems: Problem[];
  /** The text that `problems` are about. */
  checked: string;
  outcomes: Outcomes;
};

export type DocumentStore = ReturnType<typeof createDocument>;

/** The text being edited, with its history. Every edit goes through `type`, `replace` or `change`. */
export function createDocument(text: string, findings: Schemas["Findings"], isReadOnly: boolean) {
  const store = createStore<DocumentState>(() => {
    const outcomes = new Map(Object.entries(findings.outcomes));
    const history = { past: [], future: [], selection: NOTHING };
    return {
      ...shown({ text, reading: read("nodes: []") }, outcomes),
      ...history,
      outcomes,
      problems: findings.problems,
      checked: text,
    };
  });
  const { getState: get, setState: set } = store;
  let last: { mergeKey?: string; at: number } = { at: 0 };

  function show(step: Step, selection = get().selection) {
    const next = shown(step, get().outcomes, get());
    const nodes = selection.nodes.filter((id) => next.picture.shapes.has(id));
    const edges = selection.edges.filter((index) => index < next.definition.edges!.length);
    const isWhole = nodes.length === selection.nodes.length && edges.length === selection.edges.length;
    set({ ...next, selection: isWhole ? selection : { nodes, edges } });
  }

  function remember(mergeKey?: string) {
    const { text, reading, past } = get();
    if (!mergeKey || mergeKey !== last.mergeKey)
      set({ past: [...past.slice(1 - MOST_STEPS), { text, reading }], future: [] });
    last = { mergeKey, at: Date.now() };
  }

  function travel(from: "past" | "future", to: "past" | "future") {
    const { text, reading, [from]: steps, [to]: others } = get();
    if (steps.length === 0) return;
    last = { at: 0 };
    set({ [from]: steps.slice(0, -1), [to]: [...others, { text, reading }] });
    show(steps.at(-1)!);
  }

  /** Bring the canvas in step with what was typed. */
  function settle() {
    if (get().text !== get().reading.text || get().isBroken) show(get());
    return get();
  }

  return {
    ...store,
    settle,
    undo: () => travel("past", "future"),
    redo: () => travel("future", "past"),
    select: (selection: Partial<Selection>) => set({ selection: { ...NOTHING, ...selection } }),
    /** Reading a long text takes longer than a keystroke, so that waits for `settle`. */
    type(text: string) {
      if (Date.now() - last.at > TYPING_PAUSE_MS) last = { at: 0 };
      remember("the source");
      set({ text });
    },
    replace(text: string) {
      if (text === get().text) return;
      remember();
      show({ text, reading: get().reading });
    },
    change(next: Definition, mergeKey?: string, selection?: Partial<Selection>) {
      const { reading: old, isBroken, text } = settle();
      if (isBroken || isReadOnly) return;
      const reading = write(folded(next, old.written), old);
      if (reading.text === text) return;
      remember(mergeKey);
      show({ text: reading.text, reading }, selection && { ...NOTHING, ...selection });
    },
    /** Until the server names the outcomes anew, the next change would draw this one twice. */
    renameHandle(id: string, old: string, name: string) {
      const { outcomes } = get();
      const given = outcomes.get(id)?.map((each) => (each === old ? name : each));
      if (given) set({ outcomes: new Map(outcomes).set(id, given) });
    },
    found(checked: string, { problems, outcomes: given }: Schemas["Findings"]) {
      // A node that cannot be read at the moment keeps its handles.
      const outcomes = new Map([...get().outcomes, ...Object.entries(given)]);
      set({ checked, problems, outcomes, picture: pictureOf(get().definition, outcomes, get().picture) });
    },
  };
}

function shown({ text, reading }: Step, outcomes: Outcomes, before?: DocumentState) {
  let isBroken = false;
  try {
    if (reading.text !== text) reading = read(text);
  } catch {
    isBroken = true;
  }
  if (reading === before?.reading)
    return { text, reading, isBroken, definition: before.definition, picture: before.picture };
  const definition = unfolded(reading.written);
  return { text, reading, isBroken, definition, picture: pictureOf(definition, outcomes, before?.picture) };
}
