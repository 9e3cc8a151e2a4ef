// What the scripts of all visitors' pages begin with: the visitor's identity, and calls to the page's API.

const API = `/api/pages/${location.pathname.split("/")[2]}`;
const RETRY_MS = 1000;

const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A browser may refuse storage to a page in a frame. The page then works until it is reloaded.
function remembered(name) {
  try {
    return JSON.parse(localStorage.getItem(`dagwright.${name}`));
  } catch {
    return null;
  }
}

function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(`dagwright.${name}`);
    else localStorage.setItem(`dagwright.${name}`, JSON.stringify(value));
  } catch {}
  return value;
}

// This is no cookie, because browsers do not send those from a frame in another site.
const VISITOR = remembered("visitor") ?? remember("visitor", newId());

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Returns the response, or throws an error with its `status`. That is 0 if trying again may help. */
async function call(path, options = {}) {
  const headers = { "Dagwright-Visitor": VISITOR, ...options.headers };
  const reply = await fetch(API + path, { cache: "no-store", ...options, headers }).catch(() => null);
  if (reply?.ok) return reply;
  if (!reply || reply.status >= 500) throw Object.assign(new Error("The server cannot be reached."), { status: 0 });
  const { error } = await reply.json().catch(() => ({}));
  const message = reply.status === 401 ? "You are signed out. Reload the page to sign in." : error?.message;
  const details = { status: reply.status, problems: error?.problems };
  throw Object.assign(new Error(message ?? `The server answered ${reply.status}.`), details);
}

async function upload(file) {
  const query = new URLSearchParams({ name: file.name.slice(-255) });
  return (await call(`/files?${query}`, { method: "POST", body: file })).json();
}

async function save(path, name) {
  const href = URL.createObjectURL(await (await call(path)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Passes each server-sent event on, and reconnects, until `signal` aborts or the server refuses. */
async function follow(path, onEvent, signal, onOutage = () => {}) {
  while (!signal?.aborted) {
    try {
      // EventSource cannot send the visitor's header.
      const reader = (await call(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", read; !(read = await reader.read()).done; ) {
        const lines = (rest + read.value).split("\n");
        rest = lines.pop();
        for (const line of lines) if (line.startsWith("data:")) onEvent(JSON.parse(line.slice(5)));
      }
    } catch (error) {
      if (error.status) throw error;
      if (!signal?.aborted) onOutage();
    }
    await pause(RETRY_MS);
  }
}
