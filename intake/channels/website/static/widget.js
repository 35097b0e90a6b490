// The launcher and the panel, or with `data-page` the panel alone.

function mount() {
  const isPage = "page" in script.dataset;
  const phone = matchMedia("(max-width: 520px), (max-height: 480px)");
  const wasOpen = stored("sessionStorage", `${storageKey} open`);
  const readUntil = (value) => stored("localStorage", `${talk.owner} read`)(value);
  const greeting = { key: "", side: "agent", text: [words.greeting], files: [] };
  let talk, thread, composer, announced;

  const host = h("midrun-chat");
  const [subtitle, badge] = [h("p", { role: "status" }), h("span.badge")];
  const announcer = h("div.unseen", { "aria-live": "polite" });
  const earlier = h("button.link.note", { onclick: () => talk.loadEarlier().catch(() => {}) }, words.earlier);
  const dots = h("div.bubble.dots", { role: "img", "aria-label": words.working }, h("i"), h("i"), h("i"));
  const log = h("div.log", { role: "log", "aria-live": "off", "aria-label": words.messages, tabindex: 0 });
  const launcher = h("button.launcher", { "aria-haspopup": "dialog", onclick: () => (panel.open ? close() : open()) }, icon("chat"), icon("close"), badge);
  const header = h("header", h("span.round", icon("chat")), h("div", h("h2", words.name), subtitle), !isPage && iconButton("close", close));
  const panel = h("dialog.panel", { "aria-label": words.name, onclose: () => panel.open || close() });
  const frame = h(`div.frame.${isPage ? "page" : ""}`, { lang: config.language }, !isPage && launcher, panel, announcer);

  function render() {
    const entries = talk.all();
    const replies = entries.filter((entry) => entry.number);
    const last = replies.at(-1)?.number ?? 0;
    if (panel.open && last && !document.hidden) readUntil(last);
    const unread = panel.open ? 0 : replies.filter((entry) => entry.number > readUntil()).length;
    badge.textContent = unread || "";
    launcher.ariaExpanded = panel.open;
    launcher.ariaLabel = words.open + (unread ? `. ${words.unread}: ${unread}` : "");
    const status = talk.trouble || (talk.person ? words.person : words.agent);
    if (subtitle.textContent != status) subtitle.textContent = status;
    subtitle.className = talk.trouble ? "away" : "";
    earlier.hidden = !talk.earlier;
    dots.hidden = !talk.working;
    if (panel.open) thread.show(talk.earlier ? entries : [greeting, ...entries], (entry) => talk.outbox.status(entry.unsent()));
    // A screen reader is told of what is new, and not of the history.
    const fresh = replies.filter((entry) => entry.number > announced);
    if (fresh.length) announcer.replaceChildren(...fresh.map((entry) => h("p", `${authorOf(entry)}: ${inBrief(entry)}`)));
    if (talk.version) announced = last;
    // A long answer is read from its beginning.
    const excess = fresh.length && log.scrollTop > -40 && thread.node.lastChild?.offsetHeight - log.clientHeight;
    if (excess > 0) log.scrollTop = -excess - 40;
  }

  function send(fields, files) {
    announced ??= 0;
    talk.send(fields, files);
    log.scrollTop = 0;
  }

  function identify(customer) {
    if (customer && talk?.customer && subjectOf(customer) == subjectOf(talk.customer)) {
      talk.customer = customer;
      return talk.watch();
    }
    talk?.close();
    composer?.stopRecording();
    talk = openConversation(customer, render, () => composer.stillWriting());
    talk.isOpen = panel.open;
    announced = undefined;
    thread = createThread({
      fetchFile: async ({ key }) => (await talk.call("file", { key })).blob(),
      quote: (entry) => composer.quote(entry.number, inBrief(entry)),
      press(entry, choice) {
        send({ text: entry.buttons[choice], pressed: entry.id, choice });
        (phone.matches ? log : composer.field).focus();
      },
    });
    composer = createComposer({
      send,
      typing: () => talk.entries.length && talk.call("typing", {}, { method: "POST" }).catch(() => {}),
      draft: stored("sessionStorage", `${talk.owner} draft`),
      dropZone: panel,
    });
    log.replaceChildren(h("div", earlier, thread.node, dots));
    panel.replaceChildren(header, log, composer.node);
    composer.restore();
    render();
    talk.watch();
  }

  function open(keepsFocus) {
    const focused = document.activeElement;
    if (!panel.open) phone.matches && !isPage ? panel.showModal() : panel.show();
    panel.append(announcer); // Behind a modal dialog it would be silent.
    talk.isOpen = wasOpen(1);
    composer.restore();
    render();
    talk.watch();
    (phone.matches ? log : composer.field).focus();
    if (keepsFocus) focused == document.body ? root.activeElement.blur() : focused.focus();
  }

  function close() {
    panel.close();
    frame.append(announcer);
    composer.stopRecording();
    talk.isOpen = wasOpen("");
    render();
    launcher.focus();
  }

  // The page's shortcuts must not fire while someone writes.
  for (const type of ["keydown", "keyup", "keypress", "paste"]) host.addEventListener(type, (event) => event.stopPropagation());
  frame.onkeydown = ({ key }) => {
    if (key == "Escape" && panel.open && !isPage) close();
  };
  // A phone's keyboard covers the page without making it shorter.
  visualViewport.addEventListener("resize", () => frame.style.setProperty("--height", `${visualViewport.height * visualViewport.scale}px`));
  document.addEventListener("visibilitychange", () => talk.watch());
  addEventListener("online", () => talk.watch());
  addEventListener("storage", ({ key }) => key?.startsWith(storageKey) && (talk.entries.length ? render() : talk.watch()));

  const root = isolated(host);
  root.append(frame);
  frame.style.setProperty("--accent", config.color);
  frame.style.colorScheme = config.theme;
  document.body.append(host);
  identify(script.dataset.customer);
  if (isPage || (wasOpen() && !phone.matches)) open(!isPage);
  window.midrunChat = { open: () => open(), close, identify, host };
}

if (!config.origins.some((origin) => ["*", location.origin].includes(origin)) && new URL(script.src).origin != location.origin) {
  console.error(`midrun: add "${location.origin}" to website.origins to show the chat here.`);
} else if (window.midrunChat) {
  // A site that swaps its body between pages loads this again.
  document.body.append(midrunChat.host);
  midrunChat.identify(script.dataset.customer);
} else {
  document.body ? mount() : addEventListener("DOMContentLoaded", mount);
}
