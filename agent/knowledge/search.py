"""Search over a folder of documents, by words and by meaning. The folder may change while midrun runs."""

import asyncio
from contextlib import suppress
from typing import Any

from midrun.agent.knowledge.folder import Folder
from midrun.agent.knowledge.meanings import MeaningIndex
from midrun.agent.knowledge.query import QUERY_CHARS, asked_words, key_words
from midrun.agent.knowledge.ranking import Match, rank
from midrun.agent.tools.base import Scope, Tool, one_text_argument, text_argument
from midrun.common.tasks import KeyedTasks
from midrun.common.work_clock import waiting
from midrun.memory.passages import Passage

WATCH_SECONDS = 2
START_SECONDS = 10
"""For how long after a server's start a search waits for the folder to be read."""


class Knowledge:
    """A search first waits until the folder is read and embedded, so that it always gives the same result.

    After `watch`, that work goes on in the background, and a search uses as much of it as is done.
    """

    def __init__(self, folder: Folder, meanings: MeaningIndex | None = None) -> None:
        self._folder = folder
        self._meanings = meanings
        self._work = {"read": self._read, "embed": self._embed, "watch": self._watch}
        self._tasks = KeyedTasks[str](lambda name: self._work[name]())
        self._start_ends_at: float | None = None
        self._was_read = asyncio.Event()

    def watch(self) -> None:
        self._start_ends_at = asyncio.get_running_loop().time() + START_SECONDS
        self._tasks.start("watch")

    async def close(self) -> None:
        await self._tasks.close()

    async def search(self, query: str, limit: int = 4) -> list[Passage]:
        """The best passages first, and none for a bare greeting. Without embeddings, words alone find them."""
        return [match.passage for match in await self.matches(query, limit)]

    async def matches(self, query: str, limit: int) -> list[Match]:
        if not asked_words(query):
            return []
        with waiting():
            await self._ready()
            meaning = await self._meanings.of(query[:QUERY_CHARS]) if self._meanings else None
        return await asyncio.to_thread(rank, self._folder.index, key_words(query), meaning, limit)

    def headings(self) -> list[str]:
        """Of what has been read so far."""
        return list(dict.fromkeys(passage.heading for passage in self._folder.index.passages))

    def as_tool(self) -> Tool:
        async def run(arguments: dict[str, Any], _: Scope) -> str:
            found = await self.search(text_argument(arguments, "query"))
            nothing = "Nothing found. Try other words, or the language of the documents."
            return "\n\n".join(passage.cited for passage in found) or nothing

        description = "Search the team's documents: policies, products, instructions."
        spec = one_text_argument("search_knowledge", description, "query", "A question, or key words.")
        return Tool(spec, run, read_only=True)

    async def _ready(self) -> None:
        if self._start_ends_at is None:
            # In tasks of their own, since the search may be cancelled by the customer's next message.
            for name in ("read", "embed"):
                self._tasks.start(name)
                await self._tasks.join(name)
        elif not self._was_read.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._start_ends_at):
                    await self._was_read.wait()

    async def _watch(self) -> None:
        while True:
            self._tasks.start("read")
            self._tasks.start("embed")
            await asyncio.sleep(WATCH_SECONDS)

    async def _read(self) -> None:
        await self._folder.refresh()
        self._was_read.set()
        self._tasks.start("embed")

    async def _embed(self) -> None:
        if self._meanings:
            await self._meanings.follow(self._folder)
