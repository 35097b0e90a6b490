"""Measures the knowledge search: how often it finds the right passage, and how long it takes.

  pages   model-written paraphrases over a shop's help pages, and what the built-in responder quotes for them
  xquad   XQuAD's questions, within a language and across languages
  speed   a folder of 20,000 passages

The first two are measured for words alone, and for words and meaning. In `speed`, passages get random vectors, which
take as long to search as real ones and spare half an hour of embedding. Its questions are embedded for real.
"""

import asyncio
import json
import random
import tempfile
import time
import tomllib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import mean, median, quantiles
from typing import Any

import numpy as np

from midrun.agent.knowledge.clear_answer import clear_answer
from midrun.agent.knowledge.embedder import Embedder, Vectors, unit_rows
from midrun.agent.knowledge.folder import Folder
from midrun.agent.knowledge.local_embedder import LocalEmbedder
from midrun.agent.knowledge.meanings import IN_A_COMMAND, MeaningIndex
from midrun.agent.knowledge.search import Knowledge
from midrun.agent.knowledge.settings import DEFAULT_MODEL
from midrun.common.breaker import Breaker
from midrun.intake.knowledge_files import KnowledgeFiles
from midrun.memory.knowledge_cache import KnowledgeCache
from scripts.stage import parser, print_table

WORDS, BOTH = SEARCHES = ("Words alone", "Words and meaning")
LANGUAGES = ("en", "de", "es", "ru")
FILLER = "Filler"


class Sparing:
    """Embeds each text once, and the passages of `speed` not at all."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self.unrelated, self.close = embedder.name, embedder.unrelated, embedder.close
        self.known: dict[str, Vectors] = {}
        self._embedder = embedder

    async def embed(self, texts: Sequence[str]) -> Vectors:
        if texts[0].startswith(FILLER):
            return unit_rows(np.random.default_rng().normal(size=(len(texts), len(self.known["Hello"]))))
        if new := [text for text in texts if text not in self.known]:
            self.known.update(zip(new, await self._embedder.embed(new), strict=True))
        return np.array([self.known[text] for text in texts])


@asynccontextmanager
async def opened(search: str, folder: Path, embedder: Embedder) -> AsyncIterator[Knowledge]:
    kept = KnowledgeCache(folder / ".cache" / "knowledge.db")
    meanings = MeaningIndex(embedder, kept, Breaker("embeddings"), IN_A_COMMAND) if search == BOTH else None
    async with AsyncExitStack() as stack:
        knowledge = Knowledge(Folder(folder, KnowledgeFiles(kept, None, ()).read), meanings)
        stack.push_async_callback(knowledge.close)
        yield knowledge


def written(folder: Path, texts: Sequence[str]) -> Path:
    """Files are named by number, so that a name gives nothing away."""
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}.md").write_text(text, "utf-8")
    return folder


async def places(knowledge: Knowledge, questions: Sequence[tuple[str, int]]) -> list[int]:
    """Where each question's file comes among the first five passages, from 0; or 5."""
    found = [[each.source for each in await knowledge.search(question, 5)] for question, _ in questions]
    wanted = [f"{number}.md" for _, number in questions]
    return [sources.index(one) if one in sources else 5 for sources, one in zip(found, wanted, strict=True)]


async def pages(scratch: Path, embedder: Embedder, name: str) -> None:
    data = tomllib.loads((Path(__file__).with_name("knowledge_sets") / f"{name}.toml").read_text("utf-8"))
    folder = written(scratch / "pages", [f"# {page['title']}\n\n{page['text']}" for page in data["page"]])
    questions = [(each, number) for number, page in enumerate(data["page"]) for each in page["questions"]]
    plain = [(each, number) for number, page in enumerate(data["page"]) for each in page.get("plain", [])]
    asked = {"Paraphrases": questions, "Plain questions": plain, "Not answered": [(q, -1) for q in data["unanswered"]]}
    finding, quoting = [], []
    for search in SEARCHES:
        async with opened(search, folder, embedder) as knowledge:
            found = await places(knowledge, questions)
            finding.append([search, *(sum(place < first for place in found) for first in (1, 3, 5))])
            for kind, some in (each for each in asked.items() if each[1]):
                quoted = [(await clear_answer(knowledge, question), number) for question, number in some]
                are_right = [passage.source == f"{number}.md" for passage, number in quoted if passage]
                quoting.append([search, f"{kind} ({len(some)})", sum(are_right), are_right.count(False)])
    print_table([f"{len(questions)} paraphrases, {len(data['page'])} pages", "First", "In three", "In five"], finding)
    print_table(["Built-in responder", "Questions", "Right page quoted", "Wrong page quoted"], quoting)


def articles(data: Path, language: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (data / f"xquad-{language}.jsonl").read_text("utf-8").splitlines()]


async def xquad(scratch: Path, embedder: Embedder, data: Path) -> None:
    sets = {language: articles(data, language) for language in LANGUAGES}
    folders = {each: written(scratch / each, [line["passage"] for line in sets[each]]) for each in LANGUAGES}
    rows = []
    for search in SEARCHES:
        shares = {}
        for language, folder in folders.items():
            async with opened(search, folder, embedder) as knowledge:
                for asked_in, lines in sets.items():
                    questions = [(each, number) for number, line in enumerate(lines) for each in line["questions"]]
                    shares[language, asked_in] = mean(place < 5 for place in await places(knowledge, questions))
        across = [share for (language, asked_in), share in shares.items() if language != asked_in]
        figures = [*(shares[each, each] for each in LANGUAGES), mean(across), min(across)]
        rows.append([search, *(f"{share:.1%}" for share in figures)])
    print_table([f"{len(questions)} questions, in five", *LANGUAGES, "Across, mean of 12", "Across, worst"], rows)


async def speed(scratch: Path, embedder: Sparing, data: Path, passages: int) -> None:
    lines, chance = articles(data, "en"), random.Random(1)
    sentences = [each for line in lines for each in line["passage"].split(". ") if len(each) < 280]
    sections = [f"# {FILLER} {number}\n\n{'. '.join(chance.sample(sentences, 4))}\n\n" for number in range(passages)]
    folder = written(scratch / "large", ["".join(sections[at : at + 10]) for at in range(0, passages, 10)])
    questions = chance.sample([each for line in lines for each in line["questions"]], 200)
    began = time.perf_counter()
    await embedder.embed(["Hello"])
    loaded = time.perf_counter()
    await embedder.embed([f"{number}{each}" for number, each in enumerate(sections[:64])])
    print(f"Model ready in {loaded - began:.1f} s; {64 / (time.perf_counter() - loaded):.0f} passages a second\n")
    async with opened(BOTH, folder, embedder) as knowledge:
        await knowledge.search("first start")
    async with opened(BOTH, folder, embedder) as knowledge:
        restart = await timed(knowledge, "restart")
        await asyncio.sleep(2)  # A folder is looked at only so often.
        (folder / "0.md").write_text(f"# {FILLER}\n\nChanged")
        change = await timed(knowledge, "change")
        knowledge.watch()
        spent = time.process_time()
        times = [await timed(knowledge, question) * 1000 for question in questions]
        spent = (time.process_time() - spent) * 1000 / len(questions)
    figures = [median(times), quantiles(times, n=20)[-1], spent, restart, change]
    row = [f"{passages:,}", *(f"{each:.1f}" for each in figures)]
    print_table(["Passages", "Median, ms", "95%, ms", "CPU, ms", "Restart, s", "One change, s"], [row])


async def timed(knowledge: Knowledge, question: str) -> float:
    began = time.perf_counter()
    await knowledge.search(question, 5)
    return time.perf_counter() - began


async def main(part: str, data: Path, model: str, questions: str, passages: int) -> None:
    embedder = Sparing(LocalEmbedder(model))
    with tempfile.TemporaryDirectory() as scratch:
        if part == "pages":
            await pages(Path(scratch), embedder, questions)
        elif part == "xquad":
            await xquad(Path(scratch), embedder, data)
        else:
            await speed(Path(scratch), embedder, data, passages)
    await embedder.close()


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("part", choices=["pages", "xquad", "speed"])
    options.add_argument("--data", type=Path, default=Path("../shared/data/knowledge"), help="the XQuAD files' folder")
    options.add_argument("--model", default=DEFAULT_MODEL)
    options.add_argument("--questions", choices=["held_out", "tuning"], default="held_out")
    options.add_argument("--passages", type=int, default=20_000)
    asyncio.run(main(**vars(options.parse_args())))
