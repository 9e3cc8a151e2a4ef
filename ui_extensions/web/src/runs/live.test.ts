import { afterEach, beforeEach, expect, test, vi } from "vitest";

import { createStreamedText } from "./live";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function streamed(...chunks: [turn: string, text: string][]) {
  const { onEvent, shown } = createStreamedText();
  for (const [turn, text] of chunks)
    onEvent({ id: 1, kind: "text", data: { node: "a", item: null, turn, text } });
  vi.runAllTimers();
  return [...shown.getState()].map(([position, { text }]) => [position, text]);
}

test("the chunks of concurrent turns are joined separately", () => {
  expect(streamed(["1.1", "Hel"], ["2.1", "Bye"], ["1.1", "lo"])).toEqual([
    [1, "Hello"],
    [2, "Bye"],
  ]);
});

test("a retried turn starts its text again", () => {
  expect(streamed(["1.1", "Hel"], ["1.2", "Hi"])).toEqual([[1, "Hi"]]);
});
