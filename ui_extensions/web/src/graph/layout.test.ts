import { describe, expect, test } from "vitest";

import type { Definition } from "@/api/definition";

import { COLUMN_WIDTH, layOut, positionsOf } from "./layout";
import { summary } from "./nodeTypes";
import { CARD_WIDTH, conditionAt, handleId, shapesOf } from "./shapes";

/** A graph from edges written as "source target condition". */
function graph(...lines: string[]): Required<Pick<Definition, "nodes" | "edges">> {
  const edges = lines.map((line) => {
    const [source, target, condition] = line.split(" ") as [string, string, string?];
    return { source, target, condition };
  });
  const ids = new Set(edges.flatMap(({ source, target }) => [source, target]));
  return { nodes: [...ids].map((id) => ({ id, type: "tool" })), edges };
}

const laidOut = (definition: Definition) => layOut(shapesOf(definition), definition.edges!);

describe("layout", () => {
  test("a chain is a straight row, whatever its cards' heights", () => {
    const positions = [...laidOut(graph("a b", "b c yes", "c d")).values()];
    expect(positions.map(({ x }) => x)).toEqual([0, 1, 2, 3].map((column) => column * COLUMN_WIDTH));
    expect(new Set(positions.map(({ y }) => y)).size).toBe(1);
  });

  test("targets are in the order of their handles, so edges do not cross", () => {
    const positions = laidOut(graph("a failed error", "a first yes", "a second no"));
    const targets = ["failed", "second", "first"].sort((a, b) => positions.get(a)!.y - positions.get(b)!.y);
    expect(targets).toEqual(["first", "second", "failed"]);
  });

  test.each([
    ["a fan", ["a b", "a c", "a d", "b e 1", "b f 2", "b g 3", "c g", "d e error"]],
    ["opposite handle orders", ["a x 1", "a y 2", "b y 1", "b x 2"]],
    ["a cycle", ["a b", "b c", "c a", "c c"]],
    ["ids that objects have", ["constructor __proto__", "constructor toString"]],
  ])("no two cards overlap in %s", (_, lines) => {
    const definition = graph(...lines);
    const shapes = shapesOf(definition);
    const cards = [...laidOut(definition)].map(([id, at]) => ({ id, ...at, height: shapes.get(id)!.height }));
    const covering = cards.filter((a) =>
      cards.some((b) => a !== b && Math.abs(a.x - b.x) < CARD_WIDTH && a.y <= b.y && b.y < a.y + a.height),
    );
    expect(cards.filter(({ x, y }) => Number.isFinite(x + y))).toHaveLength(definition.nodes.length);
    expect(covering).toEqual([]);
  });

  test("stored positions stay, and a node without one goes to a free spot beside its source", () => {
    const { nodes, edges } = graph("a b", "a c");
    nodes[0]!.position = { x: 10, y: 10 };
    nodes[1]!.position = { x: 10 + COLUMN_WIDTH, y: 10 };
    const shapes = shapesOf({ nodes, edges });
    const positions = positionsOf(shapes, edges);
    expect(positions.get("b")).toEqual(nodes[1]!.position);
    expect(positions.get("c")!.x).toBe(10 + COLUMN_WIDTH);
    expect(positions.get("c")!.y).toBeGreaterThan(10 + shapes.get("b")!.height);
  });
});

describe("cards", () => {
  test("a read-only card has handles only for its edges", () => {
    expect(shapesOf(graph("a b no")).get("a")).toMatchObject({ rows: ["no"], hasExit: false });
  });

  test("an editable card has a handle for every outcome, and for errors", () => {
    const shapes = shapesOf(graph("a b no", "a c"), new Map([["a", ["yes", "no"]]]));
    expect(shapes.get("a")!.rows).toEqual(["yes", "no", "", "error"]);
  });

  test("a timeout alone leaves the ordinary exit in place", () => {
    expect(shapesOf(graph("a b timeout")).get("a")).toMatchObject({ rows: ["timeout"], hasExit: true });
  });

  test.each(["", "approve", 'a "b" %', "是"])("the condition %j survives as a handle id", (condition) => {
    expect(handleId(condition)).toMatch(/^[\w%-]+$/);
    expect(conditionAt(handleId(condition))).toBe(condition);
  });

  test.each([
    [{ type: "wait", seconds: 5 }, "Wait · 5 s"],
    [{ type: "trigger", starts_on: [{ kind: "cron" }, null] }, "Trigger · cron, null"],
    [{ type: "my_plugin" }, "My plugin"],
  ])("%j is summarised as %j", (node, text) => expect(summary({ id: "a", ...node })).toBe(text));
});
