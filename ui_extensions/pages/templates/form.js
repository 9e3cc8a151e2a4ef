{% include "visitor.js" %}

// A form's page: the form itself, and then one submission, whose id is in the address after "#".

const STATUSES = {
  sending: "Sending…",
  queued: "Waiting to start…",
  working: "Working on it…",
  in_review: "Waiting for someone to review it…",
  question: "A question for you",
  done: "Done",
  failed: "Not completed",
};
const MOST_REMEMBERED = 20;
const SLOWEST_POLL_MS = 3000;
const OUTAGE = "The server cannot be reached. Trying again…";

const byId = (id) => document.getElementById(id);
const fieldOf = (name) => name.slice("field.".length);
const { owner, maxFileBytes } = document.querySelector("main").dataset;
const OWN = `${API}.${owner}`;

// What is typed is kept for each tab, so that a reload loses nothing and two tabs do not mix.
function tabValue(name, value) {
  try {
    if (value !== undefined) sessionStorage.setItem(`${OWN}.${name}`, JSON.stringify(value));
    return JSON.parse(sessionStorage.getItem(`${OWN}.${name}`));
  } catch {
    return null;
  }
}

/** A form's controls, with their uploads and their draft. It calls `onSubmit(fields, button's value)`. */
class Fields {
  constructor(form, draftName, onSubmit) {
    Object.assign(this, { form, draftName, uploads: new Set(), isBusy: false });
    this.controls = [...form.querySelectorAll("[name]")];
    this.restore(tabValue(draftName));
    form.addEventListener("input", () => this.keep());
    form.addEventListener("change", ({ target }) => target.type === "file" && this.attach(target));
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (this.isBusy) return;
      this.isBusy = true;
      try {
        // A file that failed to upload shows why, and the form is not sent without it.
        if ((await Promise.all(this.uploads)).every(Boolean)) await onSubmit(this.read(), event.submitter?.value);
      } catch (error) {
        this.showError(error);
      }
      this.isBusy = false;
    });
  }

  restore(draft) {
    this.form.reset();
    this.files = draft?.files ?? {};
    for (const control of this.controls) {
      const texts = draft?.texts[control.name];
      if (control.type === "file") this.listFiles(control);
      else if (texts && control.type === "checkbox") control.checked = texts.includes(control.value);
      else if (texts) control.value = texts[0] ?? "";
    }
    this.showError({ message: "" });
  }

  get draft() {
    const data = new FormData(this.form);
    const typed = this.controls.filter(({ type }) => type !== "file");
    return { files: this.files, texts: Object.fromEntries(typed.map(({ name }) => [name, data.getAll(name)])) };
  }

  keep() {
    tabValue(this.draftName, this.draft);
  }

  read() {
    const { texts } = this.draft;
    // A half-written date has no value, and would be sent as if it had been left out.
    const unfinished = this.controls.filter(({ validity }) => validity.badInput);
    const problems = unfinished.map(({ name }) => ({ field: fieldOf(name), message: "This is not complete." }));
    if (problems.length) throw { message: "Please correct the marked fields.", problems };
    const entries = this.controls.map(({ name, type, value }) => {
      if (type === "file") return [fieldOf(name), (this.files[name] ?? []).map(({ file }) => file)];
      return [fieldOf(name), type === "datetime-local" && value ? [new Date(value).toISOString()] : texts[name]];
    });
    return Object.fromEntries(entries);
  }

  attach(control) {
    const problem = control.parentElement.querySelector(".problem");
    const chosen = [...control.files];
    control.value = problem.textContent = "";
    // One after another, so that the files keep their order, and the last one chosen replaces the others.
    const earlier = Promise.all(this.uploads);
    const uploading = (async () => {
      await earlier;
      const failures = [];
      for (const file of chosen) {
        this.listFiles(control, `Uploading ${file.name}…`);
        try {
          if (file.size > maxFileBytes) throw new Error(`A file can have up to ${+(maxFileBytes / 2 ** 20).toFixed(2)} MB.`);
          const stored = await upload(file);
          this.files[control.name] = [...((control.multiple && this.files[control.name]) || []), stored];
        } catch (error) {
          failures.push(`${file.name} is not attached. ${error.message}`);
        }
      }
      problem.textContent = failures.join(" ");
      this.listFiles(control);
      this.keep();
      this.uploads.delete(uploading);
      return !failures.length;
    })();
    this.uploads.add(uploading);
  }

  listFiles(control, note) {
    const items = (this.files[control.name] ?? []).map((file) => {
      const onclick = () => {
        this.files[control.name] = this.files[control.name].filter((other) => other !== file);
        this.listFiles(control);
        this.keep();
        control.focus();
      };
      const remove = element("button", { type: "button", ariaLabel: `Remove ${file.name}`, onclick }, "Remove");
      return element("li", {}, element("span", { dir: "auto" }, file.name), remove);
    });
    if (note) items.push(element("li", { className: "quiet" }, note));
    control.parentElement.querySelector(".files").replaceChildren(...items);
  }

  showError({ message, problems = [] }) {
    this.form.querySelector("[role=alert]").textContent = message;
    for (const field of this.form.querySelectorAll("[data-field]")) {
      const problem = problems.find((each) => each.field === field.dataset.field);
      field.querySelector(":scope > .problem").textContent = problem?.message ?? "";
    }
    for (const control of this.controls) control.ariaInvalid = problems.some(({ field }) => field === fieldOf(control.name));
    this.form.querySelector("[aria-invalid=true]")?.focus();
  }
}

/** Calls the API until it answers. Each request of this page may be repeated without harm. */
async function request(path, body, isWanted = () => true) {
  const options = body ? { method: "PUT", body: JSON.stringify(body) } : {};
  while (isWanted()) {
    try {
      const view = await (await call(`/submissions/${path}`, options)).json();
      if (byId("problem").textContent === OUTAGE) byId("problem").textContent = "";
      return view;
    } catch (error) {
      if (error.status) throw error;
      byId("problem").textContent = OUTAGE;
    }
    await pause(RETRY_MS);
  }
}

// This browser's submissions, newest first. One has its `fields` until the server is known to have them.
let sent = [];
const readSent = () => (sent = remembered(`${OWN}.sent`) ?? sent);
function changeSent(id, entry) {
  const others = readSent().filter((each) => each.id !== id);
  sent = remember(`${OWN}.sent`, [entry ?? [], others].flat().slice(0, MOST_REMEMBERED));
}

let shown = null;

function show(view) {
  const key = `${view.status} ${view.question}`;
  const progress = document.querySelector("progress");
  if (view.percent) progress.value = view.percent;
  else progress.removeAttribute("value");
  if (key === shown.key) return;
  shown.key = key;
  byId("status").textContent = STATUSES[view.status];
  byId("waiting").hidden = !!view.html || ["sending", "done"].includes(view.status);
  byId("again").hidden = view.status === "sending";
  byId("view").innerHTML = view.html ?? "";
  for (const time of document.querySelectorAll("time")) time.textContent = new Date(time.dateTime).toLocaleString();
  if (view.question) ask(shown, view.question);
  // Only if the focus was in what has just gone: a page in a frame must not take it from its host.
  if (document.hasFocus() && !document.activeElement.offsetParent) byId("status").focus();
}

function ask(own, question) {
  new Fields(byId("view").querySelector("form"), question, async (fields, outcome) => {
    try {
      const view = await request(`${own.id}/answers/${question}`, { fields, outcome });
      own.answered.add(question);
      if (shown === own) show(view);
    } catch (error) {
      if (error.status !== 409) throw error;
      // The question is about to go, and its own place for a problem with it.
      byId("problem").textContent = error.message;
    }
  });
}

async function showSubmission(id) {
  const own = (shown = { id, answered: new Set() });
  const isShown = () => shown === own;
  history.replaceState(null, "", `#${id}`);
  tabValue("shown", id);
  byId("start").hidden = true;
  byId("submission").hidden = false;
  byId("problem").textContent = "";
  show({ status: "sending" });
  const { fields, at } = readSent().find((each) => each.id === id) ?? {};
  let view;
  try {
    view = await request(id, fields && { fields }, isShown);
  } catch (error) {
    if (fields || error.status === 404) changeSent(id, null);
    if (isShown()) showForm(error.status === 404 && !fields ? { message: "That submission is not here." } : error);
    return;
  }
  if (view && fields) {
    changeSent(id, { id, at });
    // Kept until the run succeeds, so that after a failure nothing has to be typed again.
    tabValue("draft of", id);
  }
  for (let wait = 250; isShown(); wait = Math.min(wait * 1.2, SLOWEST_POLL_MS)) {
    // A reply that was on its way may still have a question that has since been answered.
    if (view && !own.answered.has(view.question)) show(view);
    if (view?.status === "done" && tabValue("draft of") === id) clearForm();
    if (view?.status === "done") return;
    // A failed run may be restarted, so it is still followed.
    await pause(wait);
    view = await request(id, null, isShown).catch((error) => void (byId("problem").textContent = error.message));
  }
}

function clearForm() {
  form.restore(null);
  tabValue("draft", null);
  tabValue("draft of", null);
}

function showForm(error) {
  shown = null;
  history.replaceState(null, "", location.pathname + location.search);
  tabValue("shown", null);
  byId("submission").hidden = true;
  byId("start").hidden = false;
  byId("earlier").hidden = !readSent().length;
  const links = sent.map(({ id, at }) => element("li", {}, element("a", { href: `#${id}` }, new Date(at).toLocaleString())));
  byId("earlier").querySelector("ul").replaceChildren(...links);
  if (error) form.showError(error);
}

const form = new Fields(document.querySelector("form"), "draft", (fields) => {
  if (shown) return;
  // The id is stored before anything is sent. After a lost reply or a reload, the same one is sent again.
  const id = newId();
  form.showError({ message: "" });
  changeSent(id, { id, at: Date.now(), fields });
  void showSubmission(id);
});
form.form.addEventListener("input", () => tabValue("draft of", null));

byId("again").onclick = () => {
  if (!shown.key.startsWith("failed") && tabValue("draft of") === shown.id) clearForm();
  showForm();
  form.controls[0]?.focus();
};

byId("view").onclick = ({ target: { dataset } }) => {
  if (!dataset.file) return;
  byId("problem").textContent = "";
  save(`/submissions/${shown.id}/files/${dataset.file}`, dataset.name).catch((error) => {
    byId("problem").textContent = error.message;
  });
};

const idInAddress = () => /^#([\w-]+)$/.exec(location.hash)?.[1];
addEventListener("hashchange", () => (idInAddress() ? showSubmission(idInAddress()) : showForm()));

// A page in a frame loses its "#" when its host is reloaded, so a tab also remembers where it was.
const resumed = idInAddress() ?? tabValue("shown");
if (resumed) showSubmission(resumed);
else showForm();
