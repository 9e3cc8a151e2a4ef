import { createStore } from "zustand";

import { api, ApiError, body, type Schemas } from "@/api/client";

import type { DocumentStore } from "./document";

/** The routes of one workflow's draft. */
export function draftRequests(name: string) {
  const params = { path: { name } };
  return {
    open: () => body(api.GET("/api/drafts/{name}", { params })),
    save: (edit: Schemas["Edit"]) => body(api.PUT("/api/drafts/{name}", { params, body: edit })),
    discard: (revision: string) =>
      api.DELETE("/api/drafts/{name}", { params: { ...params, query: { revision } } }),
    publish: (edit: Schemas["Edit"]) => body(api.POST("/api/drafts/{name}/publish", { params, body: edit })),
    store: (text: Schemas["TextToRun"]) =>
      body(api.POST("/api/drafts/{name}/versions", { params, body: text })),
    check: (text: string) => body(api.POST("/api/drafts/{name}/check", { params, body: { text } })),
    renaming: (renaming: Schemas["Renaming"]) =>
      body(api.POST("/api/drafts/{name}/renaming", { params, body: renaming })),
  };
}

export type DraftRequests = ReturnType<typeof draftRequests>;

type Stored = Schemas["DraftDocument"];

/** What someone else stored: a draft, a version, new comments in the same version, or nothing in place of the draft. */
export type Conflict = {
  kind: "draft" | "version" | "comments" | "discarded";
  theirs: string;
  found: Stored;
};

export type DraftState = {
  /** What the server held when this page last read or wrote. */
  stored: Stored;
  conflict: Conflict | null;
  /** Why the last save failed. */
  failure: Error | null;
};

/** Keeps a document's text on the server. */
export function createDraft(opened: Stored, document: DocumentStore, requests: DraftRequests) {
  const store = createStore<DraftState>(() => holding(opened));
  const { getState: get, setState: set } = store;
  let queue: Promise<unknown> = Promise.resolve();

  /** Each request needs the revision that the one before it left. */
  function inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = queue.then(work).catch(async (error) => {
      if (error instanceof ApiError && error.status === 409)
        set({ conflict: conflictWith(await requests.open(), get().stored) });
      throw error;
    });
    queue = done.catch(() => {});
    return done;
  }

  function edit() {
    const { revision, base_version } = get().stored;
    return { text: document.getState().text, revision, base_version };
  }

  async function put(sent: ReturnType<typeof edit>) {
    const saved = await requests.save(sent);
    set({ stored: { ...get().stored, ...sent, ...saved }, conflict: null, failure: null });
  }

  async function load() {
    const stored = await requests.open();
    set(holding(stored));
    document.replace(stored.text);
  }

  /**
   * Finds out whether someone else has published. The server says so only when it refuses a draft, and never for
   * a change to comments alone, which keeps the version's number.
   */
  async function catchUp() {
    const [found, { stored }] = [await requests.open(), get()];
    if (
      found.published_version === stored.published_version &&
      found.published_text === stored.published_text
    )
      return;
    if (found.text === edit().text) set(holding(found));
    else set({ conflict: conflictWith(found, stored) });
  }

  async function saveChanges() {
    const { revision, text, published_text } = get().stored;
    // Beginning a draft and going back to the published text both rest on what is published.
    if (edit().text !== text && !get().conflict && (!revision || edit().text === published_text))
      await catchUp();
    const [{ stored, conflict }, sent] = [get(), edit()];
    if (conflict || sent.text === stored.text) return set({ failure: null });
    if (sent.text !== stored.published_text || !stored.revision) return put(sent);
    await requests.discard(stored.revision);
    await catchUp();
    set({ stored: { ...get().stored, text: sent.text, revision: null }, failure: null });
  }

  return {
    ...store,
    inTurn,
    isSaved: () => document.getState().text === get().stored.text,
    save: () =>
      inTurn(saveChanges).catch((failure: Error) => set({ failure: get().conflict ? null : failure })),
    // A server that cannot be reached is reported by the next save.
    catchUp: () => inTurn(catchUp).catch(() => {}),
    publish: () =>
      inTurn(async () => {
        await catchUp();
        if (get().conflict)
          throw new Error("Someone else has published meanwhile. Choose theirs or yours first.");
        const sent = edit();
        const { version } = await requests.publish(sent);
        const published = { base_version: version, published_version: version, published_text: sent.text };
        // Only the job's name is taken from the server: anything newer there is a conflict still to be met.
        set(holding({ ...get().stored, ...published, text: sent.text, revision: null }));
        const { job } = await requests.open();
        set({ stored: { ...get().stored, job } });
        return version;
      }),
    storeVersion: (fragment?: string) =>
      inTurn(async () => {
        // Pins follow a renamed node when the draft is saved.
        await saveChanges().catch(() => {});
        return (await requests.store({ text: fragment ?? edit().text, is_fragment: fragment !== undefined }))
          .version;
      }),
    discard: () =>
      inTurn(async () => {
        if (get().stored.revision) await requests.discard(get().stored.revision!);
        await load();
      }),
    keepMine: ({ found }: Conflict) =>
      inTurn(async () => {
        await put({ ...edit(), revision: found.revision, base_version: found.published_version });
        const { published_version, published_text, job } = found;
        set({ stored: { ...get().stored, published_version, published_text, job } });
      }),
    takeTheirs: ({ kind, found }: Conflict) =>
      inTurn(async () => {
        if (kind !== "draft" && found.revision) await requests.discard(found.revision);
        await load();
      }),
  };
}

function holding(stored: Stored): DraftState {
  const isBehind = stored.base_version !== stored.published_version;
  return { stored, failure: null, conflict: isBehind ? conflictWith(stored, stored) : null };
}

function conflictWith(found: Stored, seen: Stored): Conflict {
  if (found.revision && found.revision !== seen.revision) return { kind: "draft", theirs: found.text, found };
  const isRewritten = found.published_text !== seen.published_text;
  const kind =
    found.published_version !== seen.base_version ? "version" : isRewritten ? "comments" : "discarded";
  return { kind, theirs: found.published_text ?? found.text, found };
}
