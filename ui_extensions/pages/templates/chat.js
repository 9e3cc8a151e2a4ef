{% include "visitor.js" %}

// The server has the conversation. This page has only the outbox: messages that it has not confirmed yet.
// They are kept across a reload, and sent again under the same id until it has.

const byId = (id) => document.getElementById(id);
const [log, text, problem] = ["log", "text", "problem"].map(byId);
const { maxFileBytes, maxCharacters, owner } = byId("composer").dataset;
// Members who share a browser must not send each other's messages.
const OUTBOX = `outbox.${API}.${owner}`;
const STATES = { agent: "", waiting: "Waiting for a person. You can keep writing.", person: "You are talking to a person." };
const SPEAKERS = { user: "You", assistant: "Assistant", person: "A person", notice: "Notice" };

let conversation = newId();
let hasBegun = false;
let outbox = remembered(OUTBOX) ?? [];
let files = [];
let stream = null;
let isSending = false;
const shown = new Map();

const chip = (label, onclick) => element("button", { type: "button", onclick }, label);
const report = (error) => (problem.textContent = error.message);
const sourceName = ({ document, page }) => (page ? `${document}, page ${page}` : document);

function openSource(citation) {
  byId("source-name").textContent = sourceName(citation);
  byId("source-text").textContent = citation.text;
  byId("source").showModal();
}

function bubble({ role, status, text, html, attachments, citations = [] }) {
  // The server made `html` from Markdown, with all markup in the text escaped.
  const body = html
    ? element("div", { className: "markdown", dir: "auto", innerHTML: html })
    : element("div", { className: status === "failed" ? "problem" : "text", dir: "auto" }, text);
  for (const marker of body.querySelectorAll("[data-citation]"))
    marker.onclick = () => openSource(citations.find(({ number }) => number === +marker.dataset.citation));
  const download = (file) => save(`/conversations/${conversation}/files/${file.file}`, file.name).catch(report);
  const progress = { writing: "Writing…", waiting: "Waiting for someone to check this…" }[status];
  return element(
    "article",
    { className: role, ariaLabel: SPEAKERS[role], ariaBusy: status === "writing" },
    role === "person" && element("div", { className: "quiet" }, SPEAKERS.person),
    body,
    !text && progress && element("div", { className: "quiet" }, progress),
    element(
      "div",
      { className: "chips" },
      ...attachments.map((file) => chip(file.name, () => download(file))),
      ...citations.map((each) => chip(`${each.number}. ${sourceName(each)}`, () => openSource(each))),
    ),
  );
}

/** Keeps the newest message in view, unless the visitor has scrolled up to read. */
function scrolling(change) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
  change();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

/** Other tabs keep their messages in the same place, so only this one is added or taken out. */
function keepUnsent(message, isUnsent) {
  const others = (remembered(OUTBOX) ?? []).filter(({ id }) => id !== message.id);
  const all = isUnsent ? [...others, message] : others;
  remember(OUTBOX, all.length ? all : null);
}

function showOutbox() {
  const unsent = outbox.filter((each) => each.conversation === conversation && !shown.has(each.id));
  const bubbles = unsent.map((each) => bubble({ ...each, role: "user" }));
  for (const each of bubbles) each.classList.add("unsent");
  byId("outbox").replaceChildren(...bubbles);
}

function show({ id, state, messages }) {
  if (id !== conversation) return;
  scrolling(() => {
    byId("status").textContent = STATES[state];
    for (const message of messages) {
      const before = shown.get(message.id);
      const version = JSON.stringify(message);
      // Replacing an unchanged message would lose the visitor's selection, and be read aloud again.
      if (before?.version === version) continue;
      const node = bubble(message);
      node.hidden = message.status === "done" && !message.text && !message.attachments.length;
      if (before) before.node.replaceWith(node);
      else byId("messages").append(node);
      shown.set(message.id, { node, version });
    }
    showOutbox();
  });
}

/** A hidden tab lets go of its stream, since a browser allows only six connections to a server. */
function listen() {
  stream?.abort();
  byId("new").hidden = !hasBegun;
  if (!hasBegun || document.hidden) return;
  stream = new AbortController();
  const onOutage = () => (byId("status").textContent = "Reconnecting…");
  follow(`/conversations/${conversation}/events`, show, stream.signal, onOutage).catch(report);
}

async function sendOutbox() {
  if (isSending) return;
  isSending = true;
  while (outbox.length) {
    const { conversation: to, id, text: written, attachments } = outbox[0];
    try {
      const body = JSON.stringify({ id, text: written, attachments: attachments.map(({ file }) => file) });
      await call(`/conversations/${to}/messages`, { method: "POST", body });
      if (to === conversation) {
        hasBegun = true;
        listen();
      }
    } catch (error) {
      if (!error.status) {
        byId("status").textContent = "Reconnecting…";
        await pause(RETRY_MS);
        continue;
      }
      report(error);
      // It was refused, so the visitor gets it back to change or keep.
      text.value = [written, text.value].filter(Boolean).join("\n");
      showFiles([...attachments, ...files]);
      byId("outbox").firstChild?.remove();
    }
    keepUnsent(outbox.shift(), false);
  }
  isSending = false;
}

function showFiles(attached) {
  files = attached;
  const remove = (file) => showFiles(files.filter((each) => each !== file));
  const chips = files.map((file) => chip(`${file.name} ✕`, () => remove(file)));
  chips.forEach((each, index) => (each.ariaLabel = `Remove ${files[index].name}`));
  byId("files").replaceChildren(...chips);
}

function setBusy(isBusy) {
  byId("composer").querySelector(".primary").disabled = isBusy;
}

byId("picker").onchange = async ({ target }) => {
  problem.textContent = "";
  setBusy(true);
  for (const file of target.files) {
    if (file.size > maxFileBytes) report(new Error(`${file.name} is too large.`));
    else await upload(file).then((stored) => showFiles([...files, stored]), report);
  }
  target.value = "";
  setBusy(false);
};

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const written = text.value.toWellFormed().trim();
  if (!written && !files.length) return;
  if ([...written].length > maxCharacters)
    return report(new Error(`A message can have up to ${maxCharacters} characters.`));
  outbox.push({ conversation, id: newId(), text: written, attachments: files });
  keepUnsent(outbox.at(-1), true);
  text.value = problem.textContent = "";
  showFiles([]);
  showOutbox();
  log.scrollTop = log.scrollHeight;
  sendOutbox();
};

text.onkeydown = (event) => {
  // Enter also ends a word in an input method, as for Chinese.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").querySelector(".primary").click();
};

byId("new").onclick = () => {
  [conversation, hasBegun] = [newId(), false];
  shown.clear();
  byId("messages").replaceChildren();
  byId("status").textContent = problem.textContent = "";
  showOutbox();
  listen();
  text.focus();
};

byId("attach")?.addEventListener("click", () => byId("picker").click());
byId("source-close").onclick = () => byId("source").close();
document.onvisibilitychange = listen;

window.onfocus = () => document.activeElement === document.body && text.focus();
document.onkeydown = (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  event.preventDefault();
  if (byId("source").open) byId("source").close();
  else if (location.hash === "#widget") parent.postMessage("dagwright:close", "*");
};

async function start() {
  setBusy(true);
  try {
    const [latest] = (await (await call("/conversations")).json()).items;
    conversation = outbox.at(-1)?.conversation ?? latest?.id ?? conversation;
    hasBegun = latest?.id === conversation;
    byId("status").textContent = "";
    if (hasBegun) show(latest);
  } catch (error) {
    if (error.status) return report(error);
    byId("status").textContent = "Reconnecting…";
    return setTimeout(start, RETRY_MS);
  }
  setBusy(false);
  showOutbox();
  listen();
  sendOutbox();
}

text.focus();
start();
