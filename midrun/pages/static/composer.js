// Writing: text and files, picked, dropped or pasted. The playground sends a file at once; a reply waits for Send.
"use strict";

const composer = (() => {
  const form = document.getElementById("composer");
  const field = form.elements.text;
  const picker = form.querySelector("input[type=file]");
  const attached = document.getElementById("attached");
  const draft = `draft ${form.action}`;
  const files = new Map(); // by the button that removes each
  let sending = Promise.resolve();
  let unconfirmed;

  /** One after another, so that what is written after a large file also arrives after it. */
  function send(text, file) {
    // Sent again after a lost response, a reply keeps its id, and so reaches the customer once.
    const isRepeat = unconfirmed?.text === text && unconfirmed.file === file;
    const id = isRepeat ? unconfirmed.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
    const body = new FormData();
    body.set("id", id);
    body.set("text", text);
    if (file) body.set("file", file);
    unconfirmed = undefined;
    live.complain("");
    sending = sending.then(async () => {
      try {
        await live.call(form.action, { method: "POST", body });
        document.getElementById("latest")?.click();
        await live.refresh("thread");
        document.querySelector(".scroller").scrollTop = 0;
      } catch (error) {
        unconfirmed = { text, file, id };
        live.complain(`Not sent. ${error.message}`);
        write([text, field.value].filter(Boolean).join("\n"));
        if (file) attach(file);
      }
    });
  }

  function write(text) {
    field.value = text;
    remember();
  }

  function remember() {
    field.value ? sessionStorage.setItem(draft, field.value) : sessionStorage.removeItem(draft);
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
  }

  function attach(file) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "small", title: "Remove" });
    button.textContent = file.name;
    button.onclick = () => files.delete(button) && button.remove();
    files.set(button, file);
    attached.append(button);
  }

  function take(chosen) {
    for (const file of chosen) "instant" in form.dataset ? send("", file) : attach(file);
    field.focus();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = field.value.trim();
    const [first, ...others] = files.values();
    if (text || first) send(text, first);
    for (const file of others) send("", file);
    files.clear();
    attached.replaceChildren();
    write("");
    field.focus();
  });
  field.addEventListener("keydown", (event) => {
    const hasShiftKey = matchMedia("(pointer: fine)").matches || !navigator.maxTouchPoints;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasShiftKey) return;
    event.preventDefault();
    form.requestSubmit();
  });
  field.addEventListener("input", remember);
  field.addEventListener("paste", ({ clipboardData }) => clipboardData.getData("text") || take(clipboardData.files));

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

  write(sessionStorage.getItem(draft) ?? "");
  return { send };
})();
