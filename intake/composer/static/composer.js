// The box to write in: text, files that are picked, pasted or dropped on `dropZone`, and voice notes.

function createComposer({ send, typing, draft, dropZone }) {
  const files = new Map(); // by the chip that shows each
  const field = h("textarea", { rows: 1, dir: "auto", placeholder: words.write, "aria-label": words.message });
  const picker = h("input", { type: "file", multiple: "", hidden: "" });
  const [problem, chips, recording] = [h("p.problem", { role: "alert" }), h("div.chips"), h("div.display")];
  const sendButton = iconButton("send", submit);
  const row = h(
    "div.row",
    iconButton("attach", () => picker.click()),
    iconButton("close", () => stopRecording(false), words.discard),
    field,
    recording,
    iconButton("record", startRecording),
    sendButton,
  );
  const node = h("div.composer", problem, h("div.box", chips, row), picker);
  let quoted, stopRecording, isAsking;
  let typedAt = 0;

  const complain = (text) => (problem.textContent = text);

  function changed() {
    draft(field.value);
    node.classList.toggle("ready", !!(field.value.trim() || files.size));
    node.classList.toggle("recording", !!stopRecording);
    field.style.height = "auto";
    if (field.value && field.scrollHeight) field.style.height = `${field.scrollHeight}px`;
  }

  function stillWriting() {
    if (Date.now() - typedAt < 1500) return;
    typedAt = Date.now();
    typing();
  }

  function chip(label, picture) {
    const remove = () => {
      if (made == quoted?.chip) quoted = null;
      files.delete(made);
      made.remove();
      changed();
      field.focus();
    };
    const made = h("div.chip", picture, h("bdi", label), iconButton("close", remove, `${words.remove}: ${label}`));
    return chips.appendChild(made);
  }

  function attach(chosen) {
    complain("");
    for (const file of chosen) {
      const bytes = [...files.values()].reduce((sum, each) => sum + each.size, file.size);
      if (bytes > config.megabytes * 1e6 || files.size >= config.files) {
        complain(words.large.replace("#", config.files).replace("#", config.megabytes));
      } else {
        files.set(chip(file.name, kindOf(file) == "image" ? h("img", { src: blobUrl(file), alt: "" }) : icon("file")), file);
      }
    }
    changed();
    stillWriting();
    field.focus();
  }

  function submit() {
    if (stopRecording) return stopRecording(true);
    const text = field.value.trim();
    if (text.length > config.characters) return complain(words.long.replace("#", config.characters));
    if (text || files.size) send({ text, ...quoted?.fields }, [...files.values()]);
    files.clear();
    chips.replaceChildren();
    field.value = complain("");
    quoted = typedAt = null;
    changed();
    field.focus();
  }

  async function startRecording() {
    if (isAsking) return;
    isAsking = true;
    complain("");
    try {
      stopRecording = await record(recording, stillWriting, (note) => {
        stopRecording = null;
        if (note) send({ text: "" }, [note]);
        changed();
        field.focus();
      });
      if (!isAsking) return stopRecording(false); // The chat was closed while the browser asked for permission.
      changed();
      sendButton.focus();
    } catch {
      complain(words.microphone);
    }
    isAsking = false;
  }

  field.oninput = () => {
    changed();
    if (field.value) stillWriting();
  };
  field.onpaste = ({ clipboardData }) => {
    // Cells copied from a spreadsheet come with a picture of themselves.
    if (!clipboardData.getData("text")) attach(clipboardData.files);
  };
  node.onkeydown = (event) => {
    if (event.key == "Escape" && stopRecording) stopRecording(false);
    else if (event.key != "Enter" || event.target != field || event.shiftKey || event.isComposing) return;
    else if (matchMedia("(pointer: coarse)").matches) return; // A phone's keyboard has no other way to a new line.
    else submit();
    event.preventDefault();
    event.stopPropagation();
  };
  picker.onchange = () => {
    attach([...picker.files]);
    picker.value = "";
  };
  dropZone.ondragover = dropZone.ondragleave = dropZone.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    node.classList.toggle("dropping", event.type == "dragover");
    if (event.type == "drop") attach(event.dataTransfer.files);
  };

  return {
    node,
    field,
    stillWriting,
    stopRecording() {
      isAsking = false;
      stopRecording?.(false);
    },
    restore() {
      field.value = draft() ?? "";
      changed();
    },
    quote(number, text) {
      quoted?.chip.remove();
      quoted = { fields: { reply_to: number }, chip: chip(text.slice(0, 80), icon("quote")) };
      field.focus();
    },
  };
}
