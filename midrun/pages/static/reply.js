// Writing a reply or a note: text and files, picked, dropped or pasted; saved replies; and the agent's draft.
"use strict";

(() => {
  const form = document.getElementById("reply");
  const { text: field, kind } = form.elements;
  const { path, title, megabytes } = form.dataset;
  const thread = document.getElementById("thread");
  const picker = form.querySelector("input[type=file]");
  const offered = document.getElementById("saved");
  let files = [];
  let seen; // The conversation as it was when this reply was begun.
  let savedReplies;

  const isErased = () => "erased" in thread.dataset;

  function show() {
    const isNote = kind.value === "note";
    form.classList.toggle("noting", isNote);
    field.placeholder = field.dataset[kind.value];
    field.setAttribute("aria-label", isNote ? "Note" : "Reply");
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
    form.querySelector(".tools .primary").textContent = isNote ? "Add note" : "Send";
    document.getElementById("attached").replaceChildren(...files.map(chip));
  }

  function remember() {
    const isEmpty = !field.value && !files.length;
    seen = isEmpty ? undefined : (seen ?? thread.dataset.seen);
    const draft = { text: field.value, kind: kind.value, files, seen };
    show();
    return outbox.stored("drafts", (store) => (isEmpty || isErased() ? store.delete(path) : store.put(draft, path))).catch(() => {});
  }

  function chip(file) {
    const button = Object.assign(outbox.element("button", "small", file.name), { type: "button", title: "Remove" });
    button.onclick = () => {
      files = files.filter((each) => each !== file);
      remember();
    };
    return button;
  }

  function take(chosen) {
    for (const file of chosen) {
      if (file.size > megabytes * 1e6) live.complain(`${file.name} is too large to send: the limit is ${megabytes} MB.`);
      else files.push(file);
    }
    field.focus();
    remember();
  }

  function add(text) {
    field.value = [field.value, text].filter(Boolean).join("\n");
    field.focus();
    remember();
  }

  function send() {
    const text = field.value.trim();
    if (isErased() || !(text || files.length)) return;
    if (kind.value === "note" && files.length) return live.complain("A note cannot have a file.");
    live.complain("");
    const about = { path, title, kind: kind.value, seen };
    outbox.send({ ...about, text, file: files[0] });
    for (const file of files.slice(1)) outbox.send({ ...about, text: "", file });
    [field.value, files] = ["", []];
    remember();
    field.focus();
  }

  async function offerSaved() {
    const typed = () => field.value.match(/^\/(\S*)$/)?.[1].toLowerCase();
    if (typed() !== undefined) savedReplies ??= (await (await live.call(`${live.root}/v1/saved-replies`)).json()).saved_replies;
    const wanted = typed();
    const fitting = wanted === undefined ? [] : (savedReplies ?? []).filter(({ name }) => name.toLowerCase().includes(wanted));
    offered.replaceChildren(...fitting.map(option));
    if (wanted === "" && !fitting.length) offered.append("There are no saved replies yet. Add some on the Team page.");
    offered.hidden = !offered.hasChildNodes();
    offered.firstElementChild?.setAttribute("aria-selected", true);
  }

  function option({ name, text }) {
    const made = outbox.element("p", "", outbox.element("b", "", `/${name} `), text);
    made.role = "option";
    made.onclick = () => {
      [field.value, offered.hidden] = ["", true];
      add(text.replaceAll("{name}", () => thread.dataset.name));
    };
    return made;
  }

  /** Whether the key was one for the list of saved replies. */
  function steerSaved(key) {
    const chosen = !offered.hidden && offered.querySelector("[aria-selected]");
    if (!chosen) return false;
    const next = { ArrowDown: chosen.nextElementSibling, ArrowUp: chosen.previousElementSibling }[key];
    if (next) {
      chosen.removeAttribute("aria-selected");
      next.setAttribute("aria-selected", true);
      next.scrollIntoView({ block: "nearest" });
    }
    if (key === "Enter" || key === "Tab") chosen.click();
    if (key === "Escape") offered.hidden = true;
    return ["ArrowDown", "ArrowUp", "Enter", "Tab"].includes(key);
  }

  async function askForDraft({ currentTarget: button }) {
    const [label, basis] = [button.textContent, thread.dataset.seen];
    Object.assign(button, { disabled: true, textContent: "Drafting…" });
    live.complain("");
    try {
      const { text } = await (await live.call(`${path}/draft`, { method: "POST" })).json();
      seen ??= basis;
      add(text);
    } catch (error) {
      live.complain(error.message);
    }
    Object.assign(button, { disabled: false, textContent: label });
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  form.addEventListener("change", ({ target }) => target.name === "kind" && remember());
  field.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (steerSaved(event.key)) return event.preventDefault();
    const hasShiftKey = matchMedia("(pointer: fine)").matches || !navigator.maxTouchPoints;
    if (event.key !== "Enter" || event.shiftKey || !hasShiftKey) return;
    event.preventDefault();
    // Typed faster than the saved replies load, a name must not go out as the reply.
    if (savedReplies || !/^\/\S*$/.test(field.value)) send();
  });
  field.addEventListener("input", () => {
    remember();
    offerSaved().catch((error) => live.complain(error.message));
    if (kind.value === "reply" && field.value) document.dispatchEvent(new Event("typing"));
  });
  field.addEventListener("paste", ({ clipboardData }) => clipboardData.getData("text") || take(clipboardData.files));
  document.getElementById("draft")?.addEventListener("click", askForDraft);
  document.getElementById("attach").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    take([...picker.files]);
    picker.value = "";
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name === "drop") take(event.dataTransfer.files);
    });
  }

  document.addEventListener("edit", ({ detail: message }) => {
    kind.value = message.kind;
    if (message.file) files.push(message.file);
    add(message.text);
  });
  document.addEventListener("sent", ({ detail: message }) => {
    if (message.path !== path) return;
    document.getElementById("latest")?.click();
    document.querySelector(".scroller")?.scrollTo(0, 0);
  });
  document.addEventListener("refreshed", () => {
    if (!isErased()) return;
    for (const button of form.querySelectorAll(".tools button")) button.disabled = true;
    remember();
  });

  show();
  outbox.stored("drafts", (store) => store.get(path)).then((draft) => {
    if (!draft) return;
    [field.value, kind.value, files, seen] = [draft.text + field.value, draft.kind, [...draft.files, ...files], draft.seen];
    show();
  });
})();
