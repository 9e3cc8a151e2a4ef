/** Keeps an unsent answer in localStorage, per user and decision, so that a reload does not lose it. */

import { useState } from "react";

import { parseJson } from "@/api/json";
import { useMe } from "@/api/permissions";

import type { Decision, Draft } from "./decision";

type Stored = Draft & { savedAt: number };

const PREFIX = "answer ";
const KEPT_MS = 30 * 86_400_000;

export function hasTyped({ fields, comment }: Draft): boolean {
  return comment !== "" || Object.keys(fields).length > 0;
}

function read(key: string): Stored | null {
  return parseJson(localStorage.getItem(key) ?? "null") as Stored | null;
}

export function forgetDrafts(savedBefore = Infinity) {
  for (const key of Object.keys(localStorage))
    if (key.startsWith(PREFIX) && read(key)!.savedAt < savedBefore) localStorage.removeItem(key);
}

// Nothing else removes the draft of a decision that closed while its writer was away.
forgetDrafts(Date.now() - KEPT_MS);

export function useDraft({ id, revision }: Decision) {
  const key = `${PREFIX}${id} ${useMe().name}`;
  const [draft, setDraft] = useState<Draft>(() => read(key) ?? { revision, fields: {}, comment: "" });

  function change(changes: Partial<Draft>) {
    const next = { ...draft, ...changes };
    setDraft(next);
    if (hasTyped(next)) localStorage.setItem(key, JSON.stringify({ ...next, savedAt: Date.now() }));
    else localStorage.removeItem(key);
  }

  return { draft, change, discard: () => change({ fields: {}, comment: "" }) };
}
