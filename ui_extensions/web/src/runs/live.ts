import { useQueryClient } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { createStore } from "zustand";

import { parseJson } from "@/api/json";
import { isOpen } from "@/parts/statuses";

import { liveKey, type Run, type StepKey, urls } from "./queries";
import { stepName } from "./words";

const RECONNECT_MS = 1_500;
const KINDS = ["run", "step", "log", "text", "decision"];

type RunEvent =
  | { id: number; kind: "text"; data: StepKey & { turn: string; text: string } }
  | { id: number; kind: "step"; data: StepKey & { status: string } }
  | { id: number; kind: "run" | "log" | "decision" };

/** Hand over each event once, until stopped. */
function follow(id: string, after: number, take: (event: RunEvent) => void, stop: AbortSignal): void {
  if (stop.aborted) return;
  const source = new EventSource(urls.events(id, after));
  const close = () => source.close();
  stop.addEventListener("abort", close);
  for (const kind of KINDS) {
    source.addEventListener(kind, ({ data }: MessageEvent<string>) => {
      const event = parseJson(data) as RunEvent;
      after = event.id;
      take(event);
    });
  }
  // Left to itself it would give up for good when a proxy answers for a server that is restarting.
  source.addEventListener("error", () => {
    close();
    stop.removeEventListener("abort", close);
    setTimeout(() => follow(id, after, take, stop), RECONNECT_MS);
  });
}

const SHOW_EVERY_MS = 100;

type Draft = { step: string; turn: string; text: string };

/** What models have written so far, by the position of the turn. */
function createDrafts() {
  const written = new Map<number, Draft>();
  const shown = createStore<ReadonlyMap<number, Draft>>(() => new Map());
  let timer: number | undefined;

  function showSoon() {
    timer ??= setTimeout(() => {
      timer = undefined;
      shown.setState(new Map(written), true);
    }, SHOW_EVERY_MS);
  }

  return {
    shown,
    take(event: RunEvent) {
      if (event.kind === "text") {
        const { turn, text } = event.data;
        const position = parseInt(turn);
        const earlier = written.get(position);
        const before = earlier?.turn === turn ? earlier.text : "";
        written.set(position, { step: stepName(event.data), turn, text: before + text });
        showSoon();
      } else if (event.kind === "step" && event.data.status !== "running") {
        // They stay in view until more is written, by when the finished turn has been read.
        for (const [position, { step }] of written)
          if (step === stepName(event.data)) written.delete(position);
      }
    },
    clear() {
      written.clear();
      showSoon();
    },
  };
}

export type Drafts = ReturnType<typeof createDrafts>;

const LEAST_REST_MS = 250;
const POLL_MS = 2_500;

/**
 * Refresh when asked, but one at a time, and rest for as long as the last took, so that a busy server
 * is asked less. Also refresh unasked: what happens in a child run or the debugger sends no event.
 */
function keepRefreshing(refresh: () => Promise<unknown>, stop: AbortSignal): () => void {
  let isWanted = false;
  let isBusy = false;

  async function ask() {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted && !stop.aborted) {
      isWanted = false;
      const began = performance.now();
      await refresh();
      const rest = Math.min(Math.max(LEAST_REST_MS, performance.now() - began), POLL_MS);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    isBusy = false;
  }

  const poll = setInterval(() => document.hidden || ask(), POLL_MS);
  stop.addEventListener("abort", () => clearInterval(poll));
  return ask;
}

const MOST_STREAMS = 3;

/**
 * Whether this page may hold a stream open. A browser has six connections to a host for all its tabs,
 * so only the visible pages that were last in front get one.
 */
function useStreamSlot(isWanted: boolean): boolean {
  const [hasSlot, setHasSlot] = useState(false);
  useEffect(() => {
    if (!isWanted) return;
    const channel = new BroadcastChannel("run-streams");
    const me = Math.random();
    const laterPages = new Set<number>();
    const settle = () => setHasSlot(!document.hidden && laterPages.size < MOST_STREAMS);
    const leave = () => channel.postMessage({ page: me, claims: false });
    const claim = () => {
      laterPages.clear();
      channel.postMessage({ page: me, claims: !document.hidden });
      settle();
    };
    const listening = new AbortController();
    channel.addEventListener("message", ({ data }: MessageEvent<{ page: number; claims: boolean }>) => {
      laterPages[data.claims ? "add" : "delete"](data.page);
      settle();
    });
    addEventListener("focus", claim, listening);
    addEventListener("pagehide", leave, listening);
    document.addEventListener("visibilitychange", claim, listening);
    claim();
    return () => {
      listening.abort();
      leave();
      channel.close();
    };
  }, [isWanted]);
  return isWanted && hasSlot;
}

/** Keep what the page shows of an open run up to date. An event only says that there is news. */
export function useLiveRun({ id, status, events_after }: Run): Drafts {
  const queries = useQueryClient();
  const [drafts] = useState(createDrafts);
  const open = isOpen(status);
  const streams = useStreamSlot(open);
  const wasOpen = useRef(open);
  const beginning = useEffectEvent(() => events_after);

  useEffect(() => {
    const filter = { queryKey: liveKey(id) };
    if (!open) {
      // A list may have been read just before the end that the overview tells of.
      if (wasOpen.current) void queries.cancelQueries(filter).then(() => queries.invalidateQueries(filter));
      return;
    }
    const leaving = new AbortController();
    const refresh = keepRefreshing(() => queries.invalidateQueries(filter), leaving.signal);
    let lastTurn = "";
    if (streams) {
      follow(
        id,
        beginning(),
        (event) => {
          drafts.take(event);
          if (event.kind !== "text" || event.data.turn !== lastTurn) refresh();
          if (event.kind === "text") lastTurn = event.data.turn;
        },
        leaving.signal,
      );
    }
    return () => {
      leaving.abort();
      drafts.clear();
    };
  }, [id, open, streams, queries, drafts]);

  return drafts;
}
