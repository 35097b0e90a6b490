"""The vectors of a folder's passages. Each is worked out once, and found again by the hash of its content."""

import asyncio
import logging
import time
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from midrun.agent.knowledge.embedder import Embedder, Vectors
from midrun.agent.knowledge.folder import Folder
from midrun.common.breaker import Breaker
from midrun.common.retry import retry
from midrun.common.trouble import Outage
from midrun.memory.knowledge_cache import KnowledgeCache
from midrun.memory.passages import PassageIndex

BATCH = 32

log = logging.getLogger("midrun.knowledge")


@dataclass(frozen=True)
class Patience:
    query_seconds: float
    """How long a search waits for the meaning of its question."""
    query_retries: int
    pause_seconds: float
    """After a failure, the words alone serve for this long."""


WITH_CUSTOMERS = Patience(2, 0, 15)
IN_A_COMMAND = Patience(30, 2, 300)


class PassageVectors:
    """A row for each passage of an index. Rows are only ever filled in, so a search can read them meanwhile."""

    def __init__(self, index: PassageIndex, width: int) -> None:
        self.index = index
        self.width = width
        self.vectors = np.zeros((len(index.passages), width), np.float32)
        self.known = np.zeros(len(index.passages), np.bool_)


@dataclass(frozen=True)
class Meaning:
    """A question's, with the passages that it can be compared with."""

    vector: Vectors
    among: PassageVectors
    unrelated: float | None


class MeaningIndex:
    def __init__(self, embedder: Embedder, cache: KnowledgeCache, breaker: Breaker, patience: Patience) -> None:
        self._patience = patience
        self._embedder = embedder
        self._cache = cache
        self._breaker = breaker
        self._passages: PassageVectors | None = None
        self._queries: LRUCache[str, Vectors] = LRUCache(1000)
        self._paused_until = 0.0

    async def follow(self, folder: Folder) -> None:
        """Until every passage has its vector, or the embedder fails. One call at a time."""
        try:
            while time.monotonic() >= self._paused_until and (self._passages or folder.index.passages):
                if not self._passages or self._passages.index is not folder.index:
                    width = self._passages.width if self._passages else await self._width()
                    self._passages = await asyncio.to_thread(self._recall, folder.index, width)
                elif self._passages.known.all():
                    return
                else:
                    await self._embed_some(self._passages)
        except Outage as outage:
            self._pause(outage)

    async def of(self, query: str) -> Meaning | None:
        """None while the embedder is not to be had, or most passages still lack their vectors."""
        passages = self._passages
        if not passages or 2 * passages.known.sum() <= len(passages.known) or time.monotonic() < self._paused_until:
            return None
        if (vector := self._queries.get(query)) is None:
            try:
                async with asyncio.timeout(self._patience.query_seconds):
                    [vector] = await self._embed([query], passages.width, self._patience.query_retries)
            except TimeoutError:
                self._pause(Outage(f"a question was not embedded within {self._patience.query_seconds} s"))
                return None
            except Outage as outage:
                self._pause(outage)
                return None
        self._queries[query] = vector
        return Meaning(vector, passages, self._embedder.unrelated)

    async def _width(self) -> int:
        """Asking also loads the model, so that no question has to wait for that."""
        return int((await self._embed(["Hello"])).shape[1])

    async def _embed(self, texts: list[str], width: int | None = None, retries: int = 0) -> Vectors:
        vectors = await retry(lambda: self._embedder.embed(texts), Outage, retries=retries)
        self._breaker.record_success()
        if width and vectors.shape[1] != width:
            self._passages = None
            self._queries.clear()
            raise Outage("the embeddings service has changed its model, so the passages are embedded anew")
        return vectors

    async def _embed_some(self, passages: PassageVectors) -> None:
        rows, index = np.flatnonzero(~passages.known)[:BATCH], passages.index
        vectors = await self._embed([index.passages[row].content for row in rows], passages.width, retries=2)
        values = {index.hashes[row]: vector.tobytes() for row, vector in zip(rows, vectors, strict=True)}
        await asyncio.to_thread(self._cache.put, self._recipe(passages), values)
        passages.vectors[rows], passages.known[rows] = vectors, True

    def _recall(self, index: PassageIndex, width: int) -> PassageVectors:
        """With the vectors from before the folder changed, and those of earlier starts."""
        passages = PassageVectors(index, width)
        if before := self._passages:
            rows = {before.index.hashes[row]: row for row in np.flatnonzero(before.known)}
            for row, each in enumerate(index.hashes):
                if each in rows:
                    passages.vectors[row], passages.known[row] = before.vectors[rows[each]], True
        missing = np.flatnonzero(~passages.known).tolist()
        for start in range(0, len(missing), 1000):
            some = missing[start : start + 1000]
            kept = self._cache.get(self._recipe(passages), [index.hashes[row] for row in some])
            for row in some:
                if value := kept.get(index.hashes[row]):
                    passages.vectors[row], passages.known[row] = np.frombuffer(value, np.float32), True
        if (count := int((~passages.known).sum())) > 10 * BATCH:
            log.warning("embedding %d knowledge passages, once", count)
        self._cache.forget_unused()
        return passages

    def _recipe(self, passages: PassageVectors) -> str:
        return f"{self._embedder.name}, {passages.width} wide"

    def _pause(self, outage: Outage) -> None:
        if not self._breaker.down:
            log.warning("knowledge is searched by its words alone for now: %s", outage)
        self._breaker.record_failure(outage)
        self._paused_until = time.monotonic() + max(self._patience.pause_seconds, outage.retry_after or 0)
