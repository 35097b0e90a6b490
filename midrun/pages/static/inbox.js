// The inbox: search as you type, filters, and keys.
"use strict";

(() => {
  const search = document.getElementById("search");
  const rows = document.querySelector(".rows");
  const rowsOf = (page) => [...page.querySelectorAll(".row")];
  let above, typing;

  async function showResults() {
    history.replaceState(null, "", live.withQuery(location, { ...Object.fromEntries(new FormData(search)), skip: "" }));
    rows.scrollTop = 0;
    await live.refresh("list");
    notePlace();
  }

  /** An answered conversation moves down the list, or leaves it. The keys go on from where it was. */
  function notePlace() {
    const all = rowsOf(rows);
    above = all.slice(0, Math.max(all.findIndex((row) => row.ariaCurrent), 0)).map((row) => row.dataset.key);
  }

  async function step(isForward) {
    const others = rowsOf(rows).filter((row) => !row.ariaCurrent && above.includes(row.dataset.key) !== isForward);
    if (others.length) return others.at(isForward ? 0 : -1).click();
    const turn = rows.querySelector(isForward ? "[rel=next]" : "[rel=prev]");
    const row = turn && rowsOf(await live.fetchPart(turn.href, "list")).at(isForward ? 0 : -1);
    if (row) location.assign(row.getAttribute("href"));
  }

  function write(kind) {
    document.querySelector(`#reply [value=${kind}]`)?.click();
    document.querySelector("#reply textarea")?.focus();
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
    KeyJ: () => step(true),
    KeyK: () => step(false),
    KeyR: () => write("reply"),
    KeyN: () => write("note"),
  };
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input:not([type=radio]), textarea, select")) return void (event.key === "Escape" && event.target.blur());
    const action = keys[event.key === "/" ? "Slash" : event.code];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    action();
  });

  // Each conversation is a page of its own, and the list should not jump between them.
  rows.addEventListener("click", ({ target }) => target.closest(".row") && sessionStorage.setItem("scroll", rows.scrollTop));
  rows.scrollTop = sessionStorage.getItem("scroll");
  sessionStorage.removeItem("scroll");
  rows.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  notePlace();
})();
