"""Time limits that count work, and not the wait for a thread, a connection or the end of an outage."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

_running: ContextVar[tuple["WorkClock", ...]] = ContextVar("work_clocks", default=())


class WorkClock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pauses = 0
        self._paused_at = 0.0
        self._timeout: asyncio.Timeout | None = None
        self.restart()

    @property
    def left(self) -> float:
        return self._ends_at - (self._paused_at if self._pauses else time.monotonic())

    def restart(self) -> None:
        self._ends_at = (self._paused_at if self._pauses else time.monotonic()) + self._seconds
        if self._timeout:
            self.adjust()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Waits inside this block, however deep, stop the clock."""
        token = _running.set((*_running.get(), self))
        try:
            yield
        finally:
            _running.reset(token)

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Raises TimeoutError when the time is up."""
        try:
            async with asyncio.timeout(self.left) as self._timeout:
                yield
        finally:
            self._timeout = None

    def adjust(self, pauses: int = 0, refund: float = 0) -> None:
        left, now = self.left + refund, time.monotonic()
        self._pauses, self._paused_at, self._ends_at = self._pauses + pauses, now, now + left
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(None if self._pauses else asyncio.get_running_loop().time() + left)


@asynccontextmanager
async def work_limit(seconds: float) -> AsyncIterator[None]:
    clock = WorkClock(seconds)
    with clock.running():
        async with clock.enforced():
            yield


@contextmanager
def waiting() -> Iterator[None]:
    """Stop the clocks of the work in progress."""
    clocks = _running.get()
    for clock in clocks:
        clock.adjust(pauses=1)
    try:
        yield
    finally:
        for clock in clocks:
            clock.adjust(pauses=-1)


def refund(seconds: float) -> None:
    """For time that turns out to have been waiting."""
    for clock in _running.get():
        clock.adjust(refund=seconds)


@asynccontextmanager
async def queued(gate: asyncio.Semaphore | asyncio.Lock) -> AsyncIterator[None]:
    with waiting():
        await gate.acquire()
    try:
        yield
    finally:
        gate.release()
