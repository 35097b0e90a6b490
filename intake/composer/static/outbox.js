// Messages on their way. Each is kept in the browser until the server has it, and keeps its id however often it is
// tried, so that neither a reload nor a lost response sends it twice.

const unsentStore = new Promise((resolve, reject) => {
  const opening = indexedDB.open("midrun");
  opening.onupgradeneeded = () => opening.result.createObjectStore("unsent", { keyPath: "id" });
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = reject;
});

/** Where a browser forbids storage, messages still go out while the page is open. */
const withUnsent = (use) => unsentStore.then((db) => use(db.transaction("unsent", "readwrite").objectStore("unsent"))).catch(() => {});

/** `owner` tells this conversation's messages from others in the same browser. */
function createOutbox({ url, owner, headers, changed, uploading, sent }) {
  const items = new Set();
  let isBusy, isClosed, resume;

  function add(fields, files = []) {
    const item = { id: randomHex(24), owner, at: Date.now() / 1000, fields, files };
    withUnsent((store) => store.put(item));
    items.add(item);
    drain();
  }

  function drop(item) {
    withUnsent((store) => store.delete(item.id));
    items.delete(item);
    changed();
  }

  function show(item, note, isFailed) {
    Object.assign(item, { note, isFailed });
    changed();
  }

  function post(item) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ ...item.fields, id: item.id })) body.set(name, value);
    for (const file of item.files) body.append("file", file);
    return new Promise((resolve) => {
      const request = new XMLHttpRequest(); // Unlike fetch, it reports an upload's progress.
      let watchdog;
      const keepAlive = () => {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => request.abort(), 60000);
      };
      request.open("POST", url);
      request.responseType = "json";
      for (const header of Object.entries(headers())) request.setRequestHeader(...header);
      request.upload.onprogress = ({ loaded, total }) => {
        keepAlive();
        if (!item.files.length) return;
        if (loaded < total) uploading();
        show(item, `${words.sending} ${Math.floor((100 * loaded) / total)}%`);
      };
      request.onloadend = () => resolve(request);
      keepAlive();
      request.send(body);
    });
  }

  /** One after another, so that what is written after a large file also arrives after it. */
  async function drain() {
    changed();
    resume?.();
    if (isBusy) return;
    isBusy = true;
    for (let item, pause = 1; !isClosed && (item = [...items].find((each) => !each.isSent && !each.isFailed)); ) {
      const { status, response } = await post(item);
      if (status >= 200 && status < 300) {
        withUnsent((store) => store.delete(item.id));
        item.isSent = pause = 1;
        show(item);
        sent(item);
      } else if (status && status <= 500 && ![404, 408, 429].includes(status)) {
        show(item, `${words.failed} ${status == 401 ? words.expired : (response?.detail ?? "")}`, true);
      } else {
        show(item, status == 429 ? words.slow : words.offline);
        await new Promise((resolve) => setTimeout((resume = resolve), 1000 * pause));
        pause = Math.min(pause * 2, 15);
      }
    }
    isBusy = false;
  }

  /** What has become of a message, and what its writer can do about it. */
  function status(item) {
    const action = (label, act) => h("button.link", { onclick: () => drain(act()) }, label);
    const actions = item.isFailed && [action(words.retry, () => show(item)), action(words.remove, () => drop(item))];
    return h("p.note", item.isFailed && { role: "alert" }, item.note ?? words.sending, actions);
  }

  withUnsent((store) => {
    store.getAll().onsuccess = ({ target }) => {
      for (const item of target.result.sort((a, b) => a.at - b.at)) {
        if (item.owner != owner) continue;
        items.add(item);
        // What was written long ago may no longer be meant.
        if (item.at < Date.now() / 1000 - 3600) show(item, words.failed, true);
      }
      drain();
    };
  });
  addEventListener("online", drain);
  return { items, add, drop, status, close: () => (isClosed = true) };
}
