import { notifications } from "@mantine/notifications";
import { useReactFlow, useReactFlowStoreApi } from "@xyflow/react";
import { useMemo } from "react";

import type { Problem } from "@/api/client";
import type { Definition, Position } from "@/api/definition";
import { card, line, useKept } from "@/graph/elements";
import { COLUMN, freePlace, layOut } from "@/graph/layout";
import { conditionOf, ERROR, HEAD, type Shape, WIDTH } from "@/graph/shapes";
import { FIT } from "@/graph/Surface";

import type { Selection } from "../state/document";
import { useDocument, useSession } from "../state/session";
import { freeIds, pasted, pieceIn } from "./clipboard";
import {
  added,
  edgeOf,
  type Exit,
  FIRST_OUTCOMES,
  inserted,
  type Link,
  newNode,
  obstacle,
  placed,
  renamed,
  rounded,
  without,
} from "./edits";

/** The index of the edge that a problem lies in. */
export function edgeAt({ field }: Problem): number | undefined {
  const index = field?.match(/^edges\[(\d+)\]/)?.[1];
  return index === undefined ? undefined : Number(index);
}

/** The document's cards and lines, with their problems. */
export function useElements() {
  const { shapes, positions } = useDocument((state) => state.picture);
  const edges = useDocument((state) => state.definition.edges!);
  const selection = useDocument((state) => state.selection);
  const problems = useDocument((state) => state.problems);

  const cards = useMemo(() => {
    const [selected, byNode] = [new Set(selection.nodes), Map.groupBy(problems, ({ node }) => node)];
    return [...shapes].map(([id, shape]) => {
      const own = byNode.get(id) ?? [];
      const errors = own.filter(({ severity }) => severity !== "warning").length;
      return card(shape, positions.get(id)!, selected.has(id), { errors, warnings: own.length - errors });
    });
  }, [shapes, positions, selection.nodes, problems]);

  const lines = useMemo(() => {
    const selected = new Set(selection.edges);
    const invalid = new Set(problems.filter(({ severity }) => severity !== "warning").map(edgeAt));
    return edges
      .map((edge, index) =>
        line(edge, index, selected.has(index), invalid.has(index) ? "invalid" : undefined),
      )
      .filter(({ source, target }) => shapes.has(source) && shapes.has(target));
  }, [edges, shapes, selection.edges, problems]);

  return { cards: useKept(cards), lines: useKept(lines) };
}

/** What can be done on the canvas, by whatever means. */
export function useCommands() {
  const { document, requests } = useSession();
  const flow = useReactFlow();
  const { viewportStore } = useReactFlowStoreApi();

  return useMemo(() => {
    /** Every node is given the place where it is seen, or the rest would jump when one gets its own. */
    function edit(
      change: (definition: Definition) => Definition,
      selection?: Partial<Selection>,
      mergeKey?: string,
    ) {
      const { definition, picture } = document.settle();
      const seen = flow.getViewport();
      const viewport = { ...rounded(seen), zoom: Number(seen.zoom.toFixed(3)) };
      document.change({ ...change(placed(definition, picture.positions)), viewport }, mergeKey, selection);
    }

    function inView() {
      const { width, height, transform } = viewportStore.getState();
      const [x, y, zoom] = transform;
      return { x: -x / zoom, y: -y / zoom, width: width / zoom, height: height / zoom };
    }

    function nearMiddle(height?: number) {
      const [view, { shapes, positions }] = [inView(), document.getState().picture];
      return freePlace(
        { x: view.x + (view.width - WIDTH) / 2, y: view.y + view.height / 3 },
        shapes,
        positions,
        height,
      );
    }

    function reveal(id: string) {
      const [view, at] = [inView(), document.getState().picture.positions.get(id)];
      if (!at) return;
      const shift = (from: number, size: number, start: number, room: number) =>
        Math.min(0, from - HEAD - start) + Math.max(0, from + size + HEAD - start - room);
      const [x, y] = [shift(at.x, WIDTH, view.x, view.width), shift(at.y, HEAD * 2.5, view.y, view.height)];
      const zoom = flow.getZoom();
      if (x || y) void flow.setViewport({ x: -(view.x + x) * zoom, y: -(view.y + y) * zoom, zoom });
    }

    return {
      reveal,
      /** Without a place it goes into the selected edge, or follows the selected node on a free outcome. */
      add(type: string, at?: Position, exit?: Exit) {
        const { definition, picture, selection } = document.settle();
        const { shapes, positions } = picture;
        const isLinked = type !== "trigger";
        const index =
          !at && selection.nodes.length === 0 && selection.edges.length === 1 ? selection.edges[0]! : -1;
        const displaced = positions.get(definition.edges![index]?.target ?? "");
        if (displaced && isLinked && type !== "output") {
          const node = newNode(type, shapes, displaced);
          edit((whole) => inserted(whole, node, index, FIRST_OUTCOMES.get(type) ?? ""), { nodes: [node.id] });
          return reveal(node.id);
        }
        const chosen = shapes.size === 1 ? [...shapes.keys()] : selection.nodes;
        const from = !at && chosen.length === 1 ? shapes.get(chosen[0]!) : undefined;
        const beside = from && positions.get(from.node.id)!;
        const place =
          at ?? (beside ? freePlace({ ...beside, x: beside.x + COLUMN }, shapes, positions) : nearMiddle());
        const node = newNode(type, shapes, place);
        const condition = from && isLinked ? freeExit(from, definition) : undefined;
        if (condition !== undefined) exit = { source: from!.node.id, condition };
        edit((whole) => added(whole, [node], exit ? [edgeOf({ ...exit, target: node.id })] : []), {
          nodes: [node.id],
        });
        if (!at) reveal(node.id);
      },
      connect(link: Link, replacing?: number) {
        const { edges = [] } = document.settle().definition;
        const message = obstacle(edges, link, replacing);
        if (message) return void notifications.show({ color: "yellow", message });
        const next =
          replacing === undefined
            ? [...edges, edgeOf(link)]
            : edges.with(replacing, edgeOf(link, edges[replacing]));
        edit((whole) => ({ ...whole, edges: next }));
      },
      move: (positions: Map<string, Position>, mergeKey?: string) =>
        edit((whole) => placed(whole, positions), undefined, mergeKey),
      remove() {
        const { selection } = document.settle();
        if (selection.nodes.length + selection.edges.length > 0)
          edit((whole) => without(whole, selection), {});
      },
      async layOut() {
        const { picture, definition } = document.settle();
        const positions = layOut(picture.shapes, definition.edges!);
        edit((whole) => placed(whole, positions), undefined, "layout");
        const { text } = document.getState();
        await flow.fitView(FIT);
        if (document.getState().text === text) edit((whole) => whole, undefined, "layout");
      },
      async paste(text: string): Promise<void> {
        const state = document.settle();
        const given = pieceIn(text, state);
        if (!given)
          return void notifications.show({ message: "The clipboard holds no nodes that can be added." });
        try {
          const piece = await renamed(given, freeIds(given, state), requests);
          if (freeIds(piece, document.settle()).size > 0) return await this.paste(text);
          const nodes = piece.nodes!.map(({ id }) => id);
          edit((whole) => pasted(whole, piece, nearMiddle), { nodes });
          reveal(nodes[0]!);
        } catch (error) {
          notifications.show({ color: "red", message: (error as Error).message });
        }
      },
    };
  }, [document, requests, flow, viewportStore]);
}

/** The condition that a new edge from this node most likely wants. */
export function freeExit({ node, hasExit, rows }: Shape, { edges = [] }: Definition): string | undefined {
  if (hasExit) return "";
  const used = edges.filter(({ source }) => source === node.id).map(conditionOf);
  const outcomes = rows.filter((condition) => condition !== ERROR);
  return outcomes.find((condition) => !used.includes(condition)) ?? outcomes[0];
}
