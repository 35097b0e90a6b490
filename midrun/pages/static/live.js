// Keeps a page current. The server draws every part; this fetches the ones that changed and patches them in.
"use strict";

const live = (() => {
  const fetching = new Set();
  const stale = new Set();
  let stream;

  /** Answers only with a success. Otherwise it throws what the server said, or leaves for the sign-in page. */
  async function call(url, options) {
    const response = await fetch(url, options).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.status === 401) location.reload();
    if (response.ok) return response;
    const { detail } = await response.json().catch(() => ({}));
    const said = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
    throw Object.assign(new Error(response.status === 413 ? "That is too large to send." : said), { status: response.status });
  }

  async function refresh(name) {
    if (!document.getElementById(name)) return;
    stale.add(name);
    if (fetching.has(name)) return;
    fetching.add(name);
    try {
      while (stale.delete(name)) {
        const url = new URL(location);
        url.searchParams.set("part", name);
        const fresh = new DOMParser().parseFromString(await (await call(url)).text(), "text/html");
        showTimes(fresh);
        patch(document.getElementById(name), fresh.getElementById(name));
      }
      document.dispatchEvent(new Event("refreshed"));
      if (stream && stream.url !== streamUrl()) listen(); // The playground's conversation has begun.
    } catch (error) {
      if (error.status === 404) location.replace(`/${location.search}`); // It has been erased.
    } finally {
      fetching.delete(name);
    }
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
    return new URL(`/events?conversation=${conversation}`, location).href;
  }

  /** A browser allows a host six connections, so a tab that is out of sight gives its own up. */
  function listen() {
    stream?.close();
    if (document.hidden) return;
    const own = (stream = new EventSource(streamUrl()));
    const offline = document.getElementById("offline");
    own.onopen = () => (offline.hidden = true);
    own.onmessage = (event) => refresh(event.data);
    own.onerror = () => {
      offline.hidden = false;
      if (own.readyState !== EventSource.CLOSED) return;
      // Refused, so the browser will not try again. A fetch finds out whether the sign-in has ended.
      ["list", "thread"].forEach(refresh);
      setTimeout(() => stream === own && listen(), 3000);
    };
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
    Object.assign(document.getElementById("problem"), { textContent: text, hidden: !text });
  }

  document.addEventListener("click", async ({ target, detail: clicks }) => {
    const url = target.closest("[data-post]")?.dataset.post;
    if (!url || clicks > 1) return; // By a double click's second half, "Take over" has become "Hand back".
    complain("");
    await call(url, { method: "POST" }).catch((error) => complain(error.message));
    refresh("thread");
  });
  document.addEventListener("visibilitychange", listen);
  setInterval(() => showTimes(document), 30000);
  showTimes(document);
  listen();

  return { call, complain, refresh };
})();
