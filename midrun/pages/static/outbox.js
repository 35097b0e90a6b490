// Replies and notes on their way to the server. Each is kept in the browser, files and all, until the server has
// confirmed it, and any page of the console goes on sending it. Its id makes a repeat harmless.
"use strict";

const outbox = (() => {
  const RETRY_MS = 2000;
  const SILENT_MS = 30000;
  const name = `midrun ${live.root} ${document.body.dataset.operator}`;
  const opening = indexedDB.open(name);
  opening.onupgradeneeded = () => ["drafts", "unsent"].forEach((store) => opening.result.createObjectStore(store));
  const database = new Promise((resolve, reject) => {
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const unsent = []; // Each has a `state`: "sending", "held" for a question, or "failed".
  const uploads = new Map(); // by id: the request, and how far it has come
  const draining = new Set();
  let isLeavingByLink = false;

  /** Resolves, once the change is stored, to the result of the request that `work` makes. */
  async function stored(store, work) {
    const transaction = (await database).transaction(store, "readwrite");
    const request = work(transaction.objectStore(store));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }

  /** `message` has a conversation's `path` and `title`, a `kind`, `text`, a `file`, and what had been `seen`. */
  function send(message) {
    const id = [Date.now(), String(unsent.length).padStart(3, "0"), ...crypto.getRandomValues(new Uint32Array(2))].join("-");
    unsent.push({ ...message, id });
    return change(unsent.at(-1), { state: "sending" });
  }

  async function change(message, values) {
    Object.assign(message, { problem: "", ...values });
    draw();
    await stored("unsent", (store) => store.put(message, message.id)).catch(() => {
      live.complain("The browser cannot store this message. Stay on this page until it is sent.");
    });
    drain(message.path);
  }

  async function forget(message) {
    if (unsent.includes(message)) unsent.splice(unsent.indexOf(message), 1);
    draw();
    await stored("unsent", (store) => store.delete(message.id)).catch(() => {});
    drain(message.path);
  }

  /** A conversation's messages go in order, and none passes one that is held. */
  async function drain(path) {
    if (draining.has(path)) return;
    draining.add(path);
    let message;
    while ((message = unsent.find((each) => each.path === path && each.state !== "failed"))?.state === "sending") {
      const { status, body } = await post(message);
      if (status >= 200 && status < 300) {
        await live.refresh("thread");
        await forget(message);
        document.dispatchEvent(new CustomEvent("sent", { detail: message }));
      } else if (status >= 400 && status < 500 && ![401, 408, 429].includes(status)) {
        const { message: problem, despite: question } = live.refusal(status, body);
        await change(message, { state: question ? "held" : "failed", problem, question });
      } else if (message.state === "sending") {
        message.problem = status ? live.refusal(status, body).message : "The server has not confirmed it.";
        draw();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    draining.delete(path);
  }

  /** Not `fetch`, which cannot say how far an upload has come. The status is 0 if no response came. */
  function post(message) {
    const { path, kind, id, text, file, seen, despite } = message;
    const body = new FormData();
    body.set("id", id);
    body.set("text", text);
    if (file) body.set("file", file);
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    const upload = { request, share: 0 };
    let silence;
    request.onloadstart = request.upload.onprogress = ({ loaded, total }) => {
      clearTimeout(silence);
      silence = setTimeout(() => request.abort(), SILENT_MS);
      upload.share = total ? loaded / total : 0;
      draw();
    };
    uploads.set(id, upload);
    request.open("POST", kind === "note" ? `${path}/notes` : live.withQuery(`${path}/replies`, { seen, despite }));
    request.send(body);
    return new Promise((resolve) => {
      request.onloadend = () => {
        clearTimeout(silence);
        uploads.delete(id);
        resolve({ status: request.status, body: request.response });
      };
    });
  }

  function sendAnyway({ path, seen, question }) {
    // What was written along with it rests on the same sight.
    const alike = unsent.filter((each) => each.path === path && each.seen === seen && each.state !== "failed");
    for (const each of alike) change(each, { state: "sending", despite: question });
  }

  function stop(message) {
    const upload = uploads.get(message.id);
    const mayBeSent = message.problem || !upload || upload.share === 1;
    change(message, { state: "failed", problem: "", stopped: mayBeSent ? "Stopped, though it may have been sent." : "Stopped." });
    upload?.request.abort();
  }

  function edit(message) {
    document.dispatchEvent(new CustomEvent("edit", { detail: message }));
    forget(message);
  }

  const ACTIONS = {
    "Send anyway": sendAnyway,
    Edit: edit,
    Discard: forget,
    Stop: stop,
    Retry: (message) => change(message, { state: "sending", stopped: "" }),
  };

  function standing(message) {
    const { state, problem, file, stopped } = message;
    if (state === "held") return { tone: "warn", label: "Not sent yet.", actions: ["Edit", "Discard", "Send anyway"] };
    if (state === "failed") return { tone: "bad", label: stopped || "Not sent.", actions: ["Edit", "Discard", "Retry"] };
    if (problem) return { tone: "warn", label: "Trying again.", actions: ["Stop"] };
    const share = uploads.get(message.id)?.share ?? 0;
    return { tone: "busy", label: file ? `Sending, ${Math.floor(share * 100)}%` : "Sending", actions: file ? ["Stop"] : [] };
  }

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  }

  function card(message) {
    const { tone, label, actions } = standing(message);
    const said = element("p", "text said", [message.text, message.file?.name].filter(Boolean).join(" · "));
    const buttons = actions.map((action) => Object.assign(element("button", "small", action), { type: "button" }));
    const fate = element("p", "text", element("b", "", label), ` ${message.problem}`);
    const made = element("div", `unsent-card ${tone}`, said, fate, element("span", "", ...buttons));
    made.dataset.key = message.id;
    return made;
  }

  function toast(message) {
    const { tone, label } = standing(message);
    return Object.assign(element("a", `toast ${tone}`, `To ${message.title}: ${label}`), { href: message.path });
  }

  /** Patched, so that a button stays the same under the pointer while progress is shown. */
  function show(id, children) {
    const fresh = document.getElementById(id).cloneNode();
    fresh.append(...children);
    live.patch(document.getElementById(id), fresh);
  }

  function draw() {
    const here = document.getElementById("reply")?.dataset.path;
    if (here) show("outgoing", unsent.filter((each) => each.path === here).map(card));
    show("elsewhere", unsent.filter((each) => each.path !== here).map(toast));
  }

  document.addEventListener("click", ({ target }) => {
    isLeavingByLink = Boolean(target.closest("a[href]:not([download], [target])"));
    const message = unsent.find((each) => each.id === target.closest(".unsent-card")?.dataset.key);
    if (message && target.matches("button")) ACTIONS[target.textContent](message);
  });
  addEventListener("beforeunload", (event) => {
    // A link leads to a page that goes on with the upload. A closed tab would leave it until the next visit.
    if (!isLeavingByLink && unsent.some((each) => each.file && uploads.has(each.id))) event.preventDefault();
  });
  document.getElementById("sign-out").addEventListener("submit", async (event) => {
    event.preventDefault();
    if (unsent.length && !(await live.ask("Sign out?", "Your messages that are not sent yet are lost.", "Sign out"))) return;
    await Promise.allSettled(["drafts", "unsent"].map((store) => stored(store, (opened) => opened.clear())));
    live.signOut(event.target);
  });

  stored("unsent", (store) => store.getAll()).then((found) => {
    unsent.unshift(...found.filter(({ id }) => !unsent.some((each) => each.id === id)));
    draw();
    for (const { path } of found) drain(path);
  });

  return { element, send, stored };
})();
