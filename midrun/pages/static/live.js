// Keeps a page current. The server draws every part; this fetches the ones that changed and patches them in.
"use strict";

const live = (() => {
  const { root } = document.body.dataset;
  const latest = new Map(); // by part: its last refresh
  const queued = new Set(); // the parts whose last refresh has not begun
  const tabs = new BroadcastChannel(`midrun ${root}`);
  let stream, streamRank, takingOver, isSigningOut;

  /** Answers only with a success. Otherwise it throws what the server said, or leaves for the sign-in page. */
  async function call(url, options) {
    const response = await fetch(url, options).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    throw refusal(response.status, await response.json().catch(() => null));
  }

  function refusal(status, body) {
    if (status === 401) leaveForSignIn();
    const said = typeof body?.detail === "string" ? body.detail : `The server answered ${status}.`;
    return Object.assign(new Error(status === 413 ? "That is too large to send." : said), { status, despite: body?.despite });
  }

  /** A reload would cut off a sign-out that is on its way, and show the next person this page. */
  function leaveForSignIn() {
    if (!isSigningOut) location.reload();
  }

  function signOut(form) {
    isSigningOut = true;
    form.submit();
  }

  function withQuery(url, values) {
    const changed = new URL(url, location);
    for (const [name, value] of Object.entries(values)) value ? changed.searchParams.set(name, value) : changed.searchParams.delete(name);
    return changed;
  }

  async function fetchPart(url, part) {
    const response = await fetch(withQuery(url, { part }));
    if (response.status === 401) leaveForSignIn();
    return new DOMParser().parseFromString(await response.text(), "text/html");
  }

  /** Resolves once the part is no older than this call. */
  function refresh(name) {
    if (!document.getElementById(name)) return;
    if (!queued.has(name)) {
      queued.add(name);
      latest.set(name, Promise.allSettled([latest.get(name)]).then(() => redraw(name)));
    }
    return latest.get(name);
  }

  async function redraw(name) {
    queued.delete(name);
    const fresh = await fetchPart(location, name).catch(() => {}); // A lost connection is the stream's to report.
    if (!fresh) return;
    showTimes(fresh);
    // A conversation comes with its details.
    for (const part of fresh.querySelectorAll(`#${name}, #${name} + aside`)) patch(document.getElementById(part.id), part);
    document.dispatchEvent(new Event("refreshed"));
    if (stream && stream.url !== streamUrl()) listen(); // The playground's conversation has begun.
  }

  /** Changes only what differs, so that a playing voice note, an opened run and the focus all stay. */
  function patch(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
    }
    const known = new Map();
    for (const child of old.childNodes) known.set(identity(child), [...(known.get(identity(child)) ?? []), child]);
    const wanted = [...fresh.childNodes].map((child) => {
      const same = known.get(identity(child))?.shift();
      if (same) patch(same, child);
      return same ?? child;
    });
    for (const unused of [...known.values()].flat()) unused.remove();
    let place = old.firstChild;
    for (const child of wanted) child === place ? (place = place.nextSibling) : old.insertBefore(child, place);
  }

  /** The space between elements counts with the element after it, or that one would be moved to meet it. */
  function identity(node) {
    const element = node.nodeType === Node.ELEMENT_NODE ? node : node.nextSibling;
    return `${node.nodeName} ${element?.nodeName} ${element?.dataset?.key}`;
  }

  function streamUrl() {
    const conversation = document.getElementById("thread")?.dataset.conversation ?? 0;
    return new URL(`${root}/events?conversation=${conversation}`, location).href;
  }

  /** A browser allows a host six connections, so of the tabs that are out of sight only the latest keeps its stream. */
  function listen() {
    stream?.close();
    const own = (stream = new EventSource(streamUrl()));
    tabs.postMessage({ rank: (streamRank = Date.now() + Math.random()) });
    const offline = document.getElementById("offline");
    own.onopen = () => (offline.hidden = true);
    own.onmessage = (event) => document.hidden || refresh(event.data);
    own.addEventListener("calls", ({ data }) => {
      tabs.postMessage({ calls: JSON.parse(data) });
      announce(JSON.parse(data), true);
    });
    own.onerror = () => {
      offline.hidden = false;
      if (own.readyState !== EventSource.CLOSED) return;
      // Refused, so the browser will not try again. A fetch finds out whether the sign-in has ended.
      fetchPart(`${root}/`, "list").catch(() => {});
      setTimeout(() => stream === own && listen(), 3000);
    };
  }

  function hearOtherTab({ data: { rank, calls, left } }) {
    if (calls) announce(calls, false);
    if (rank || left) clearTimeout(takingOver);
    if (left && !stream) takingOver = setTimeout(listen, 2000); // Unless it has only gone on to another page.
    if (rank > streamRank && document.hidden) stream = void stream?.close();
  }

  function announce(calls, isOwn) {
    document.dispatchEvent(new CustomEvent("calls", { detail: { ...calls, isOwn } }));
  }

  function timeText(moment, style) {
    const minutes = Math.max(Math.floor((Date.now() - moment) / 60000), 0);
    const span = minutes < 60 ? `${minutes} min` : minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
    if (style === "for") return minutes ? `for ${span}` : "";
    const day = moment.toLocaleDateString([], { month: "short", day: "numeric" });
    if (style === "ago") return minutes < 1 ? "now" : minutes < 1440 ? span : day;
    const clock = moment.toLocaleTimeString([], { timeStyle: "short" });
    return moment.toDateString() === new Date().toDateString() ? clock : `${day}, ${clock}`;
  }

  function showTimes(root) {
    for (const time of root.querySelectorAll("time")) {
      const moment = new Date(time.dateTime);
      time.textContent = timeText(moment, time.className);
      time.title = moment.toLocaleString();
    }
  }

  function complain(text) {
    Object.assign(document.getElementById("problem") ?? {}, { textContent: text, hidden: !text });
  }

  /** Resolves to whether the dialog was closed with its yes. */
  function confirmed(dialog) {
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
  }

  function ask(title, text, yes, style = "primary") {
    const dialog = document.getElementById("asking");
    dialog.querySelector("h2").textContent = title;
    dialog.querySelector("p").textContent = text;
    Object.assign(dialog.querySelector("[value=yes]"), { textContent: yes, className: style });
    return confirmed(dialog);
  }

  /** An action says what the page showed. If that is no longer so, the server has the operator asked. */
  async function act(url, label, seen, despite) {
    try {
      await call(withQuery(url, { seen, despite }), { method: "POST" });
    } catch (error) {
      if (!error.despite) return complain(error.message);
      refresh("thread");
      if (await ask(`${label} all the same?`, error.message, label)) await act(url, label, seen, error.despite);
    }
  }

  document.addEventListener("click", async ({ target, detail: clicks }) => {
    const button = target.closest("[data-post]");
    if (!button || clicks > 1) return; // By a double click's second half, "Take over" has become "Hand back".
    complain("");
    await act(button.dataset.post, button.textContent, document.getElementById("thread").dataset.seen);
    refresh("thread");
  });
  tabs.onmessage = hearOtherTab;
  addEventListener("pagehide", () => stream && tabs.postMessage({ left: true }));
  document.addEventListener("visibilitychange", () => document.hidden || listen());
  // A run's bars grow, and a visit ends, without any change in the store.
  setInterval(() => !document.hidden && document.querySelector("details[data-ticking][open]") && refresh("thread"), 1000);
  setInterval(() => !document.hidden && document.querySelector("p[data-ticking]") && refresh("thread"), 4000);
  setInterval(() => showTimes(document), 30000);
  showTimes(document);
  listen();

  return { ask, call, complain, confirmed, fetchPart, patch, refresh, refusal, root, signOut, withQuery };
})();
