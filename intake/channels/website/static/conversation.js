// One visitor's conversation: what the server has of it, followed by what is still on its way there.

const script = document.currentScript;
const endpoint = (path) => new URL(`chat/${path}${new URL(script.src).search}`, script.src);
const storageKey = `midrun ${new URL(`chat/${config.agent}`, script.src)}`;
const visitorToken = stored("localStorage", storageKey);

/** `customer` is the site's signed token, where someone is signed in. */
function openConversation(customer, changed, uploading) {
  const owner = `${storageKey} ${customer ? subjectOf(customer) : ""}`;
  const headers = () => ({ Authorization: `Bearer ${it.customer || visitorToken()}` });
  const sentAt = stored("localStorage", `${owner} sent`);
  const outbox = createOutbox({
    url: endpoint("messages"),
    owner,
    headers,
    changed,
    uploading,
    sent() {
      sentAt(Date.now()); // Other tabs hear of this.
      if (!it.entries.length || it.trouble) watch();
    },
  });
  const it = { customer, owner, outbox, entries: [], call, watch, send, loadEarlier, all, close };
  let polling, seen;

  async function call(path, query = {}, { extra, ...options } = {}) {
    const url = endpoint(path);
    for (const pair of Object.entries(query)) url.searchParams.set(...pair);
    // Through the cache, a tab's poll would wait for that of another tab to end.
    const response = await fetch(url, { ...options, cache: "no-store", headers: { ...headers(), ...extra } });
    if (!response.ok) throw response;
    return response;
  }

  /** The server answers once the newest page differs from the one that was seen. */
  async function watch() {
    polling?.abort();
    const { signal } = (polling = new AbortController());
    // A browser allows a host six connections, so a tab that is out of sight gives its own up.
    for (let pause = 1; !signal.aborted && !document.hidden && (customer || visitorToken()); ) {
      try {
        const patience = AbortSignal.any([signal, AbortSignal.timeout(40000)]);
        const response = await call("messages", {}, { signal: patience, extra: { "Midrun-Seen": (!it.trouble && seen) || "" } });
        if (response.status == 200) take(await response.json());
        it.trouble = "";
        pause = 1;
        changed();
        if (!it.entries.length && !it.isOpen) return;
      } catch (error) {
        if (signal.aborted) return;
        it.trouble = error.status == 401 ? words.expired : words.offline;
        changed();
        if (error.status == 401) return console.error("midrun:", (await error.json()).detail);
        await new Promise((resolve) => setTimeout(resolve, 1000 * pause));
        pause = Math.min(pause * 2, 15);
      }
    }
  }

  function take(page) {
    // Earlier pages stay if this one joins on to them.
    const joint = page.earlier ? it.entries.findIndex((entry) => entry.key == page.entries[0]?.key) : -1;
    Object.assign(it, page, joint > 0 && { entries: [...it.entries.slice(0, joint), ...page.entries], earlier: it.earlier });
    seen = page.version;
    for (const item of outbox.items) if (it.entries.some((entry) => entry.key == item.id)) outbox.drop(item);
  }

  async function loadEarlier() {
    const before = it.earlier;
    const page = await (await call("messages", { before })).json();
    if (before == it.earlier) Object.assign(it, { entries: [...page.entries, ...it.entries], earlier: page.earlier });
    changed();
  }

  function send(fields, files) {
    if (!customer && !visitorToken()) visitorToken(randomHex(64));
    outbox.add(fields, files);
  }

  /** A message has one file, so an unsent one with several is shown as the server will have it. */
  function all() {
    const unsent = [...outbox.items].flatMap((item) =>
      (item.files.length ? item.files : [null]).map((blob, at, { length }) => {
        const key = at ? `${item.id}#file${at}` : item.id;
        const { text, reply_to } = at ? {} : item.fields;
        const files = blob ? [{ key, blob, name: blob.name, size: blob.size, kind: kindOf(blob) }] : [];
        const note = at == length - 1 && (item.note ?? words.sending);
        return { key, side: "you", at: item.at, text: text ? [text] : [], files, reply_to, note, unsent: () => item };
      }),
    );
    return [...it.entries, ...unsent];
  }

  function close() {
    polling?.abort();
    outbox.close();
  }

  return it;
}

/** Only to keep two customers' drafts apart in one browser. It is the server that checks the token. */
function subjectOf(token) {
  try {
    return JSON.parse(atob(token.split(".")[1].replace(/-/g, "+").replace(/_/g, "/"))).sub;
  } catch {
    return token;
  }
}
