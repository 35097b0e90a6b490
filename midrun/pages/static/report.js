// Filters the report, and unpacks conversations only as the reader reaches them.

const PAGE = 25;
const form = document.getElementById("filter");
const cards = document.getElementById("cards");
const more = document.getElementById("more");

const conversations = [...document.querySelectorAll("script.index")].flatMap((index) =>
  JSON.parse(index.textContent).map(([tags, words], place) => ({ tags, words, place, block: index.nextElementSibling })),
);
let matching = conversations;
let shown = cards.children.length;
let latestRequest = 0;

async function unpack(block) {
  const bytes = Uint8Array.from(atob(block.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function showFrom(start) {
  const request = ++latestRequest;
  const page = matching.slice(start, start + PAGE);
  const blocks = [...new Set(page.map((each) => each.block))];
  more.hidden = true;
  const unpacked = await Promise.all(blocks.map(unpack));
  if (request !== latestRequest) return;
  if (start === 0) cards.replaceChildren();
  cards.insertAdjacentHTML("beforeend", page.map((each) => unpacked[blocks.indexOf(each.block)][each.place]).join(""));
  shown = start + page.length;
  more.hidden = shown >= matching.length;
  const [some, all] = [matching, conversations].map((list) => list.length.toLocaleString("en"));
  document.getElementById("count").value = `${some} of ${all}`;
}

function filter() {
  const tag = new FormData(form).get("tag");
  const wanted = form.elements.words.value.toLowerCase().replaceAll("ё", "е").split(/\s+/);
  matching = conversations.filter(
    ({ tags, words }) => (!tag || tags.includes(tag)) && wanted.every((word) => words.includes(word)),
  );
  showFrom(0);
  if (form.getBoundingClientRect().top <= 0) form.previousElementSibling.scrollIntoView();
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => showFrom(shown));
more.hidden = shown >= matching.length;
new IntersectionObserver(([end]) => end.isIntersecting && !more.hidden && showFrom(shown), { rootMargin: "800px" }).observe(more);

for (const button of document.querySelectorAll("button[data-tag]")) {
  button.addEventListener("click", () => {
    form.reset();
    form.elements.tag.value = button.dataset.tag;
    filter();
    form.previousElementSibling.scrollIntoView();
  });
}

const languages = new Intl.DisplayNames("en", { type: "language" });
for (const code of document.querySelectorAll("[data-language]")) code.textContent = languages.of(code.dataset.language);

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === form.elements.words) return;
  event.preventDefault();
  form.elements.words.focus();
});
