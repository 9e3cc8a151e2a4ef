/**
 * Keeps an open run's page up to date. Server-sent events trigger refetches and carry the text that models
 * are streaming; polling covers what sends no event, and tabs that have no stream.
 */

import { useQueryClient } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { createStore } from "zustand";

import { parseJson } from "@/api/json";
import { isOpen } from "@/parts/statuses";

import { apiUrls, liveKey, type Run, type StepKey } from "./queries";
import { stepName } from "./words";

const RECONNECT_MS = 1_500;
const KINDS = ["run", "step", "log", "text", "decision"];

type RunEvent =
  | { id: number; kind: "text"; data: StepKey & { turn: string; text: string } }
  | { id: number; kind: "step"; data: StepKey & { status: string } }
  | { id: number; kind: "run" | "log" | "decision" };

/** Calls `onEvent` once for each event after the id `after`, reconnecting as needed until `stop` aborts. */
function followEvents(
  id: string,
  after: number,
  onEvent: (event: RunEvent) => void,
  stop: AbortSignal,
): void {
  if (stop.aborted) return;
  const source = new EventSource(apiUrls.events(id, after));
  const close = () => source.close();
  stop.addEventListener("abort", close);
  for (const kind of KINDS) {
    source.addEventListener(kind, ({ data }: MessageEvent<string>) => {
      const event = parseJson(data) as RunEvent;
      after = event.id;
      onEvent(event);
    });
  }
  // Reconnect by hand: EventSource gives up for good when a proxy answers for a restarting server.
  source.addEventListener("error", () => {
    close();
    stop.removeEventListener("abort", close);
    setTimeout(() => followEvents(id, after, onEvent, stop), RECONNECT_MS);
  });
}

const SHOW_EVERY_MS = 100;

type StreamedTurn = { step: string; turn: string; text: string };

/** The text that models have streamed so far, by the turn's position. */
export function createStreamedText() {
  const written = new Map<number, StreamedTurn>();
  const shown = createStore<ReadonlyMap<number, StreamedTurn>>(() => new Map());
  let timer: number | undefined;

  function showSoon() {
    timer ??= setTimeout(() => {
      timer = undefined;
      shown.setState(new Map(written), true);
    }, SHOW_EVERY_MS);
  }

  return {
    shown,
    onEvent(event: RunEvent) {
      if (event.kind === "text") {
        const { turn, text } = event.data;
        const position = parseInt(turn);
        const earlier = written.get(position);
        const before = earlier?.turn === turn ? earlier.text : "";
        written.set(position, { step: stepName(event.data), turn, text: before + text });
        showSoon();
      } else if (event.kind === "step" && event.data.status !== "running") {
        // Do not publish yet: the text stays on screen until the next update, while the finished turn loads.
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

export type StreamedText = ReturnType<typeof createStreamedText>;

const MIN_PAUSE_MS = 250;
const POLL_MS = 2_500;

/**
 * Returns a function that requests a refresh. Refreshes run one at a time, each followed by a pause as long
 * as it took, so a busy server is asked less. It also polls, since child runs and the debugger send no
 * events.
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
      const pause = Math.min(Math.max(MIN_PAUSE_MS, performance.now() - began), POLL_MS);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    isBusy = false;
  }

  const poll = setInterval(() => document.hidden || ask(), POLL_MS);
  stop.addEventListener("abort", () => clearInterval(poll));
  return ask;
}

const MAX_STREAMS = 3;

/**
 * Whether this tab may keep an event stream open. A browser allows six connections per host across all tabs,
 * so only the most recently focused visible tabs get one.
 */
function useStreamSlot(isWanted: boolean): boolean {
  const [hasSlot, setHasSlot] = useState(false);
  useEffect(() => {
    if (!isWanted) return;
    const channel = new BroadcastChannel("run-streams");
    const me = Math.random();
    const laterPages = new Set<number>();
    const update = () => setHasSlot(!document.hidden && laterPages.size < MAX_STREAMS);
    const leave = () => channel.postMessage({ page: me, claims: false });
    const claim = () => {
      laterPages.clear();
      channel.postMessage({ page: me, claims: !document.hidden });
      update();
    };
    const listening = new AbortController();
    channel.addEventListener("message", ({ data }: MessageEvent<{ page: number; claims: boolean }>) => {
      laterPages[data.claims ? "add" : "delete"](data.page);
      update();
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

/** Refetches the run's queries while it is open, and returns the streamed text. */
export function useLiveRun({ id, status, events_after }: Run): StreamedText {
  const queryClient = useQueryClient();
  const [streamed] = useState(createStreamedText);
  const open = isOpen(status);
  const streams = useStreamSlot(open);
  const wasOpen = useRef(open);
  const beginning = useEffectEvent(() => events_after);

  useEffect(() => {
    const filter = { queryKey: liveKey(id) };
    if (!open) {
      // Refetch once more: a list may have been fetched just before the run ended.
      if (wasOpen.current)
        void queryClient.cancelQueries(filter).then(() => queryClient.invalidateQueries(filter));
      return;
    }
    const leaving = new AbortController();
    const refresh = keepRefreshing(() => queryClient.invalidateQueries(filter), leaving.signal);
    let lastTurn = "";
    if (streams) {
      followEvents(
        id,
        beginning(),
        (event) => {
          streamed.onEvent(event);
          if (event.kind !== "text" || event.data.turn !== lastTurn) refresh();
          if (event.kind === "text") lastTurn = event.data.turn;
        },
        leaving.signal,
      );
    }
    return () => {
      leaving.abort();
      streamed.clear();
    };
  }, [id, open, streams, queryClient, streamed]);

  return streamed;
}
