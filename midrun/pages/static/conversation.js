// An open conversation: telling colleagues that one is here, landing on a search's match, its menu and its dialogs.
"use strict";

(() => {
  const VIEWING_MS = 10000;
  const TYPING_MS = 3000;
  const thread = document.getElementById("thread");
  const { path } = document.getElementById("reply").dataset;
  let toldThrough;
  let typedAt = -Infinity;

  function visit(doing) {
    if ("erased" in thread.dataset) return;
    const through = doing === "leaving" ? 0 : (toldThrough = thread.dataset.seen.split(".")[0]);
    fetch(live.withQuery(`${path}/visit`, { doing, through }), { method: "POST", keepalive: true }).catch(() => {});
  }

  function stay() {
    if (!document.hidden) visit(performance.now() - typedAt < TYPING_MS ? "typing" : "viewing");
  }

  /** As highlights, which change no element and so outlast an update. Returns the first. */
  function markMatch() {
    const bubble = thread.dataset.found && thread.querySelector(`[data-key="${thread.dataset.found}"]`);
    if (!bubble) return;
    bubble.classList.add("found");
    const ranges = [];
    const texts = document.createTreeWalker(bubble.querySelector(".bubble"), NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
      for (const word of thread.dataset.words.split(" ").filter(Boolean)) {
        for (let at = text.data.indexOf(word); at >= 0; at = text.data.indexOf(word, at + word.length)) {
          const range = new Range();
          range.setStart(text, at);
          range.setEnd(text, at + word.length);
          ranges.push(range);
        }
      }
    }
    CSS.highlights?.set("match", new Highlight(...ranges));
    return ranges[0]?.startContainer.parentElement ?? bubble;
  }

  async function erase(button) {
    const what = "Its messages, transcripts, notes, files and runs are removed from midrun for good.";
    if (!(await live.ask("Erase this conversation?", what, "Erase", "danger"))) return;
    await live.call(button.dataset.erase, { method: "DELETE" });
    await outbox.stored("drafts", (store) => store.delete(path));
    location.replace(live.withQuery(`${live.root}/${location.search}`, { before: "", found: "" }));
  }

  async function correct(button) {
    const dialog = document.getElementById("correcting");
    const field = dialog.querySelector("textarea");
    field.value = button.closest(".message").querySelector(".transcript:not(.muted)")?.textContent ?? "";
    if (await live.confirmed(dialog)) await live.call(button.dataset.correct, { method: "PUT", body: JSON.stringify({ text: field.value }) });
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.closest(".menu summary")) thread.querySelector(".menu")?.removeAttribute("open");
    if (target.closest("#show-details")) document.body.classList.toggle("detailed");
    else if (!target.closest("#details")) document.body.classList.remove("detailed");
    const action = target.matches("[data-erase]") ? erase : target.matches("[data-correct]") && correct;
    if (action) action(target).catch((error) => live.complain(error.message));
  });
  document.addEventListener("typing", () => {
    if (performance.now() - typedAt < TYPING_MS) return;
    typedAt = performance.now();
    visit("typing");
  });
  document.addEventListener("sent", () => {
    typedAt = -Infinity;
    stay();
  });
  document.addEventListener("refreshed", () => {
    markMatch();
    if (thread.dataset.seen?.split(".")[0] !== toldThrough) stay();
  });
  document.addEventListener("visibilitychange", () => (document.hidden ? visit("leaving") : stay()));
  setInterval(stay, VIEWING_MS);
  stay();

  const match = markMatch();
  match?.closest("details")?.setAttribute("open", "");
  match?.scrollIntoView({ block: "center" });
})();
