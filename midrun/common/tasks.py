"""Background tasks, each with an owner that cancels it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextvars import Context
from functools import partial
from typing import Any, Generic, TypeVar

from midrun.common.retry import retry
from midrun.common.trouble import Outage, Trouble

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

log = logging.getLogger("midrun.tasks")


class KeyedTasks(Generic[K]):
    """At most one task for each key. Asked for while it is running, a task goes round once more."""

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
            # In a context of its own, or it would inherit the time limits of whoever happened to ask for it.
            self._running[key] = asyncio.create_task(self._serve(key), name=str(key), context=Context())

    async def join(self, key: K) -> None:
        if task := self._running.get(key):
            await asyncio.wait([task])

    async def close(self) -> None:
        self._closed = True
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _serve(self, key: K) -> None:
        try:
            while key in self._wanted and not self._closed:
                self._wanted.discard(key)
                await supervise(partial(self._work, key))
        finally:
            del self._running[key]


async def supervise(work: Callable[[], Awaitable[None]]) -> None:
    """Start `work` again whenever it fails, so that its failure stops nothing else."""
    await retry(work, Exception, on_failure=log_failure)


def log_failure(error: Exception) -> None:
    if isinstance(error, Outage):  # Its breaker reports it once, however much work it holds up.
        log.debug("%s", error)
    elif isinstance(error, Trouble):
        log.error("%s", error)
    else:
        log.error("background work failed", exc_info=error)


async def run_together(*work: Coroutine[Any, Any, object]) -> None:
    """The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each, name=getattr(each, "__qualname__", None))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def uninterrupted(work: Coroutine[Any, Any, T], name: str) -> T:
    """If the caller is cancelled, `work` is finished first."""
    task = asyncio.create_task(work, name=name)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # The caller is leaving, and must not be kept by a failure.
        raise


async def cancel_when(
    signal: asyncio.Event, should_cancel: Callable[[], Awaitable[bool]], work: Coroutine[Any, Any, T]
) -> T | None:
    """Do `work`, and ask `should_cancel` each time that `signal` is set. None if it was cancelled."""
    task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
    task.add_done_callback(lambda _: signal.set())
    try:
        while not task.done():
            await signal.wait()
            signal.clear()
            if not task.done() and await should_cancel():
                return None
        return task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # The failure of cancelled work is of no interest.
