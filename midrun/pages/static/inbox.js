// The inbox: search as you type, keys, erasing, and the count of waiting conversations in the tab's title.
"use strict";

(() => {
  const search = document.getElementById("search");
  const rows = document.querySelector(".rows");
  const title = document.title;
  let typing;

  function showResults() {
    const url = new URL(location);
    search.elements.q.value ? url.searchParams.set("q", search.elements.q.value) : url.searchParams.delete("q");
    url.searchParams.delete("skip");
    history.replaceState(null, "", url);
    rows.scrollTop = 0;
    return live.refresh("list");
  }

  function step(by) {
    const all = [...rows.querySelectorAll(".row")];
    all[all.findIndex((row) => row.hasAttribute("aria-current")) + by]?.click();
  }

  function markPage() {
    const waiting = Number(document.getElementById("list").dataset.waiting);
    document.title = waiting ? `(${waiting}) ${title}` : title;
    const found = Number(new URLSearchParams(location.search).get("found"));
    document.querySelector(`[data-key="message-${found}"]`)?.classList.add("found");
  }

  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(showResults, 150);
  });
  search.addEventListener("submit", async (event) => {
    event.preventDefault();
    clearTimeout(typing);
    await showResults();
    rows.querySelector(".row")?.focus();
  });

  // By `code`, so that the keys work in a Russian layout too.
  const keys = {
    Slash: () => search.elements.q.focus(),
    KeyJ: () => step(1),
    KeyK: () => step(-1),
    KeyR: () => document.querySelector("#composer textarea")?.focus(),
  };
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input, textarea")) return void (event.key === "Escape" && event.target.blur());
    const action = keys[event.key === "/" ? "Slash" : event.code];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    action();
  });

  document.getElementById("erase")?.addEventListener("click", () => document.getElementById("erasing").showModal());
  document.querySelector("[data-erase]")?.addEventListener("click", async ({ currentTarget }) => {
    try {
      await live.call(currentTarget.dataset.erase, { method: "DELETE" });
      location.replace(`/${location.search}`);
    } catch (error) {
      live.complain(error.message);
    }
  });

  // Each conversation is a page of its own, and the list should not jump between them.
  rows.addEventListener("click", ({ target }) => target.closest(".row") && sessionStorage.setItem("scroll", rows.scrollTop));
  rows.scrollTop = sessionStorage.getItem("scroll");
  sessionStorage.removeItem("scroll");
  rows.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });

  document.addEventListener("refreshed", markPage);
  markPage();
  document.querySelector(".found")?.scrollIntoView({ block: "center" });
})();
