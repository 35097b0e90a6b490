// The messages. An entry is drawn again only when it has changed, so that a playing note and the focus stay.

function formatted(piece) {
  if (typeof piece == "string") return piece;
  const inner = piece.text.map(formatted);
  return piece.url ? h("a", { href: piece.url, target: "_blank", rel: "noreferrer" }, inner) : h(piece.tag, inner);
}

const plain = (pieces) => pieces.map((piece) => (piece.text ? plain(piece.text) : piece)).join("");
const inBrief = (entry) => plain(entry.text) || entry.files.map((file) => file.name).join(", ");
const authorOf = (entry) => entry.author || words[entry.side] || words.agent;

/** `fetchFile` gives a file's blob, and `press` and `quote` are called with a reply. */
function createThread({ fetchFile, press, quote }) {
  const node = h("div.messages");
  const addresses = new Map();
  let drawn = new Map();

  function addressOf(file) {
    const load = async () => blobUrl(file.blob ?? (await fetchFile(file)));
    if (!addresses.has(file.key)) addresses.set(file.key, load());
    addresses.get(file.key).catch(() => addresses.delete(file.key));
    return addresses.get(file.key);
  }

  function card(file) {
    const size = h("small", file.size && `${Math.ceil(file.size / 1e3).toLocaleString()} kB`);
    const save = (href) => h("a", { href, download: file.name }).click();
    const onclick = () => addressOf(file).then(save, () => (size.textContent = words.unreadable));
    return h("button.card", { onclick }, icon("file"), h("bdi", file.name), size);
  }

  function picture(file) {
    const onerror = () => frame.replaceWith(card(file));
    const image = h("img", { alt: file.name, onerror });
    const enlarge = () => {
      const zoom = h("dialog.zoom", { onclick: () => zoom.close(), onclose: () => zoom.remove() }, image.cloneNode(), card(file));
      node.getRootNode().appendChild(zoom).showModal();
    };
    const frame = h("button.picture", { onclick: enlarge }, image);
    addressOf(file).then((address) => (image.src = address), onerror);
    return frame;
  }

  function voice(file) {
    const [audio, bar] = [h("audio"), h("i")];
    const toggle = async () => {
      audio.src ||= await addressOf(file);
      await (audio.paused ? audio.play() : audio.pause());
    };
    const button = iconButton("play", () => toggle().catch(() => player.replaceWith(card(file))));
    const player = h("div.voice", button, bar, file.seconds && clock(Math.ceil(file.seconds)), audio);
    audio.onplay = audio.onpause = () => {
      const name = audio.paused ? "play" : "pause";
      button.replaceChildren(icon(name));
      button.title = button.ariaLabel = words[name];
    };
    audio.ontimeupdate = () => bar.style.setProperty("--played", `${(100 * audio.currentTime) / (file.seconds ?? audio.duration)}%`);
    return player;
  }

  function draw(entry, status) {
    const files = entry.files.map((file) => ({ image: picture, voice }[file.kind] ?? card)(file));
    const bubble = h(
      "div.bubble",
      entry.quoted && h("blockquote", h("bdi", entry.quoted)),
      files,
      entry.text.length && h("div.text", { dir: "auto" }, entry.text.map(formatted)),
      entry.heard && h("div.text.heard", { dir: "auto" }, entry.heard),
    );
    const choices = entry.buttons?.map((label, choice) => h("button", { onclick: () => press(entry, choice) }, label));
    return h(
      `div.message.${entry.side}`,
      h(entry.isSigned ? "p.note" : "p.unseen", authorOf(entry)),
      h("div.line", bubble, entry.number && iconButton("quote", () => quote(entry))),
      entry.unreadable && h("p.note", words.unreadable),
      choices?.length && h("div.choices", choices),
      status,
    );
  }

  /** `statusOf` is asked about entries that have a `note`. */
  function show(entries, statusOf) {
    const kept = new Map();
    const keep = (key, state, make) => kept.set(key, drawn.get(key)?.state == state ? drawn.get(key) : { state, node: make() });
    const lastOwn = entries.findLastIndex((entry) => entry.side == "you");
    entries.forEach((entry, at) => {
      if (entry.at && !(entry.at - entries[at - 1]?.at < 1800)) {
        const when = new Date(entry.at * 1000).toLocaleString(config.language, { dateStyle: "medium", timeStyle: "short" });
        keep(`time ${entry.key}`, when, () => h("p.note.time", when));
      }
      const quoted = entry.reply_to && entries.find((each) => each.number == entry.reply_to);
      // Once the visitor has gone on, a question's buttons have served.
      const buttons = at > lastOwn ? entry.buttons : [];
      const isSigned = entry.author && entry.author != entries[at - 1]?.author;
      const shown = { ...entry, quoted: quoted && inBrief(quoted), buttons, isSigned };
      keep(entry.key, JSON.stringify(shown), () => draw(shown, entry.note && statusOf(entry)));
    });
    for (const [key, old] of drawn) if (kept.get(key) != old) old.node.remove();
    [...kept.values()].forEach((each, at) => node.children[at] == each.node || node.insertBefore(each.node, node.children[at]));
    drawn = kept;
  }

  return { node, show };
}
