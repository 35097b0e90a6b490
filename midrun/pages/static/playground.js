// The playground's own part. It is served in one script with the composer that a site's chat has too.

const place = document.getElementById("writing");
const unsent = document.getElementById("unsent");
const { messages, typing, latest } = place.dataset;

const outbox = createOutbox({
  url: messages,
  owner: messages,
  headers: () => ({}),
  changed() {
    const said = ({ fields, files }) => [fields.text, ...files.map((file) => file.name)].filter(Boolean).join(" · ");
    unsent.replaceChildren(...[...outbox.items].map((item) => h("div", h("p.said", said(item)), outbox.status(item))));
  },
  uploading: () => composer.stillWriting(),
  async sent(item) {
    if (new URL(location).searchParams.has("before")) history.pushState(null, "", latest);
    await live.refresh("thread");
    outbox.drop(item);
    document.querySelector(".scroller").scrollTop = 0;
  },
});

const composer = createComposer({
  send: outbox.add,
  typing: () => fetch(typing, { method: "POST" }).catch(() => {}),
  draft: stored("sessionStorage", `${messages} draft`),
  dropZone: document.body,
});

document.addEventListener("click", ({ target, detail: clicks }) => {
  const fields = target.closest("[data-say]")?.dataset;
  if (!fields || clicks > 1) return;
  outbox.add({ text: fields.say, ...(fields.pressed && { pressed: fields.pressed, choice: fields.choice }) });
  composer.field.focus();
});
addEventListener("popstate", () => live.refresh("thread"));

isolated(place).append(composer.node);
composer.restore();
composer.field.focus();
