import { describe, expect, test } from "vitest";

import type { Definition, NodeDefinition } from "@/api/definition";
import type { Schema } from "@/forms/schema";
import { COLUMN_WIDTH } from "@/graph/layout";

import {
  connectionError,
  edgeOf,
  followOutcome,
  freeId,
  insertNode,
  moveNodes,
  newNode,
  type OutcomeTyping,
  removeFromGraph,
} from "./edits";

const CHAIN: Definition = {
  nodes: [
    { id: "start", type: "trigger", position: { x: 0, y: 0 } },
    { id: "approval", type: "decision", position: { x: 200, y: 0 } },
    { id: "pay", type: "tool", position: { x: 400, y: 0 }, required_sources: ["approval"] },
  ],
  edges: [
    { source: "start", target: "approval" },
    { source: "approval", target: "pay", condition: "approve", data_mapping: "$.input" },
  ],
};

test("a taken id gets the next free number", () => {
  const isTaken = (id: string) => ["tool", "tool_2", "tool_3"].includes(id);
  expect(["map", "tool", "tool_2"].map((id) => freeId(id, isTaken))).toEqual(["map", "tool_4", "tool_4"]);
});

test("moving rounds the position, and leaves other nodes the same objects", () => {
  const { nodes } = moveNodes(CHAIN, new Map([["pay", { x: 10.4, y: 20.6 }]]));
  expect(nodes![2]!.position).toEqual({ x: 10, y: 21 });
  expect(nodes![0]).toBe(CHAIN.nodes![0]);
  expect(CHAIN.nodes![2]!.position).toEqual({ x: 400, y: 0 });
});

test("a node inserted into an edge takes over its condition and mapping, and later nodes make room", () => {
  const { nodes, edges } = insertNode(CHAIN, newNode("condition", new Map(), { x: 400, y: 0 }), 1, "true");
  expect(edges!.slice(1)).toEqual([
    { source: "approval", target: "condition", condition: "approve", data_mapping: "$.input" },
    { source: "condition", target: "pay", condition: "true" },
  ]);
  expect(nodes!.map(({ position }) => position!.x)).toEqual([0, 200, 400 + COLUMN_WIDTH, 400]);
});

test("deleting an approval removes its edges, but the payment still requires it", () => {
  const { nodes, edges } = removeFromGraph(CHAIN, { nodes: ["approval"], edges: [] });
  expect(edges).toEqual([]);
  expect(nodes).toMatchObject([{ id: "start" }, { id: "pay", required_sources: ["approval"] }]);
});

test("a reconnected edge keeps its mapping and drops its old condition", () => {
  const edge = edgeOf({ source: "start", target: "pay", condition: "" }, CHAIN.edges![1]);
  expect(edge).toStrictEqual({ source: "start", target: "pay", data_mapping: "$.input" });
});

describe("connecting", () => {
  const error = (source: string, target: string, condition = "", replacing?: number) =>
    connectionError(CHAIN.edges!, { source, target, condition }, replacing);

  test("a second edge between two nodes needs another condition", () => {
    expect(error("approval", "pay", "approve")).toMatch("already connected");
    expect(error("approval", "pay", "reject")).toBeNull();
  });

  test("a cycle is refused, unless it runs through the edge being replaced", () => {
    expect(error("pay", "start")).toMatch("cycle");
    expect(error("pay", "pay")).toMatch("cycle");
    expect(error("pay", "start", "", 0)).toBeNull();
  });
});

describe("typing an outcome's name", () => {
  const ROOT: Schema = {
    $defs: {
      node_decision: {
        properties: { outcomes: { items: { "x-text": true } }, on_deadline: { "x-text": true } },
      },
    },
  };
  const NODE = { id: "ask", type: "decision", outcomes: ["pay", "no"], on_deadline: "pay" };
  const EDGES = NODE.outcomes.map((condition) => ({ source: "ask", target: `on_${condition}`, condition }));

  function type(...texts: string[]) {
    let typing: OutcomeTyping | undefined;
    for (const text of texts) {
      const now = typing?.to ?? { node: NODE, edges: EDGES };
      const typed: NodeDefinition = { ...now.node, outcomes: [text, "no"] };
      typing = followOutcome(now, typed, ".outcomes[0]", ROOT, typing);
    }
    return [typing!.to.edges.map((edge) => edge.condition), typing!.to.node.on_deadline];
  }

  test("its edges and the deadline's choice follow it", () => {
    expect(type("paid")).toEqual([["paid", "no"], "paid"]);
  });

  test("passing through another outcome's name does not mix their edges up", () => {
    expect(type("", "n", "no")).toEqual([["pay", "no"], "pay"]);
    expect(type("", "n", "no", "now")).toEqual([["now", "no"], "now"]);
  });

  test.each(["", "error"])("its edges do not become %j edges", (text) => {
    expect(type(text)).toEqual([["pay", "no"], "pay"]);
  });

  test("other fields are ignored", () => {
    expect(followOutcome({ node: NODE, edges: EDGES }, NODE, ".question", ROOT)).toBeUndefined();
  });
});
