"""Background tasks, at most one for each key."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from memory.database import StoreError, log_failure

K = TypeVar("K", bound=Hashable)

LONGEST_PAUSE = 30


class KeyedTasks(Generic[K]):
    """Asked for while it is running, a task goes round once more. One that fails is tried again after a pause."""

    def __init__(self, work: Callable[[K], Awaitable[None]]) -> None:
        self._work = work
        self._running: dict[K, asyncio.Task[None]] = {}
        self._wanted: set[K] = set()
        self._closed = False

    def start(self, key: K) -> None:
        if self._closed:
            return
        self._wanted.add(key)
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._serve(key), name=str(key))

    async def join(self, key: K) -> None:
        if task := self._running.get(key):
            await asyncio.wait([task])

    async def close(self) -> None:
        self._closed = True
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _serve(self, key: K) -> None:
        pause = 0.25
        try:
            while key in self._wanted and not self._closed:
                self._wanted.discard(key)
                try:
                    await self._work(key)
                except Exception as error:
                    log_failure(error)
                    self._wanted.add(key)
                    await asyncio.sleep(pause := min(pause * 2, LONGEST_PAUSE))
        finally:
            del self._running[key]


async def run_together(*work: Coroutine[Any, Any, object]) -> None:
    """The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each, name=getattr(each, "__qualname__", None))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def keep_running(work: Callable[[], Awaitable[None]]) -> None:
    """Start endless work again whenever the store has failed it, as a full disk does."""
    while True:
        try:
            await work()
        except StoreError as error:
            log_failure(error)
            await asyncio.sleep(1)
