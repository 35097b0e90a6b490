// The team's page: adding, changing and removing operators and saved replies.
"use strict";

(() => {
  const reply = document.getElementById("new-reply");

  async function change(url, method, body) {
    live.complain("");
    const response = await live.call(url, { method, body }).catch((error) => live.complain(error.message));
    await Promise.all(["operators", "saved-replies"].map(live.refresh));
    document.querySelector("#problem:not([hidden])")?.scrollIntoView({ block: "nearest" });
    return response;
  }

  document.getElementById("new-operator")?.addEventListener("submit", async (event) => {
    event.preventDefault();
    const url = live.withQuery(`${live.root}/v1/operators`, Object.fromEntries(new FormData(event.target)));
    const added = await (await change(url, "POST"))?.json();
    if (!added) return;
    const shown = Object.assign(document.getElementById("token"), { hidden: false });
    [shown.firstElementChild.textContent, shown.lastElementChild.textContent] = [added.name, added.token];
    event.target.reset();
  });
  reply.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await change(`${live.root}/v1/saved-replies`, "PUT", JSON.stringify(Object.fromEntries(new FormData(reply))))) reply.reset();
  });
  document.addEventListener("change", ({ target }) => {
    const url = target.closest("[data-url]")?.dataset.url;
    if (url) change(live.withQuery(url, { role: target.value }), "PATCH");
  });
  document.addEventListener("click", async ({ target }) => {
    const entry = target.closest("[data-url]");
    if (target.matches("[data-edit]")) {
      [reply.elements.name.value, reply.elements.text.value] = [entry.dataset.key, entry.querySelector("p").textContent];
      reply.elements.text.focus();
    }
    if (target.matches("[data-remove]") && (await live.ask(`${target.ariaLabel}?`, target.dataset.remove, target.textContent, "danger"))) {
      change(entry.dataset.url, "DELETE");
    }
  });
})();
