"""Threads that are shared fairly among those that the work is for, and in which short jobs pass long ones."""

import asyncio
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

from midrun.common.work_clock import waiting

T = TypeVar("T")

LONGEST_WAIT = 30.0
"""Seconds for which later jobs may pass one: a bound, so that none starves."""
FURTHER_NICENESS = 10

_owner: ContextVar[Hashable] = ContextVar("owner", default=None)


@contextmanager
def working_for(owner: Hashable) -> Iterator[None]:
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)


@dataclass(eq=False)
class _Job:
    work: Callable[[threading.Event], Any]
    owner: Hashable
    turn: float
    is_first: bool = False
    abandoned: threading.Event = field(default_factory=threading.Event)
    started: Future[None] = field(default_factory=Future)
    result: Future[Any] = field(default_factory=Future)


class FairThreads:
    """One owner can fill all `count` threads, but only their first job has a full claim on the processor.

    One more thread is kept, so that a newcomer starts at once.
    """

    def __init__(self, count: int, name: str, niceness: int = 0) -> None:
        self._count = count
        self._first_jobs = ThreadPoolExecutor(count + 1, name, _be_nice, (niceness,))
        self._further_jobs = ThreadPoolExecutor(count, f"{name}-further", _be_nice, (niceness + FURTHER_NICENESS,))
        self._lock = threading.Lock()
        self._waiting: list[_Job] = []
        self._running: Counter[Hashable] = Counter()
        self._with_first_job: set[Hashable] = set()

    async def run(self, work: Callable[[threading.Event], T], size: float = 0) -> T:
        """`work` is given an event that is set once nobody waits for it. Later jobs may pass it for `size` seconds."""
        job = _Job(work, _owner.get(), monotonic() + min(size, LONGEST_WAIT))
        with self._lock:
            self._waiting.append(job)
            self._start_due()
        try:
            if not job.started.done():
                with waiting():
                    await asyncio.wrap_future(job.started)
            result: T = await asyncio.wrap_future(job.result)
            return result
        finally:
            job.abandoned.set()

    async def close(self, *, wait: bool = True) -> None:
        with self._lock:
            for job in self._waiting:
                job.started.cancel()
            self._waiting.clear()
        for pool in (self._first_jobs, self._further_jobs):
            await asyncio.to_thread(pool.shutdown, wait)

    def _start_due(self) -> None:
        while self._waiting and (busy := self._running.total()) <= self._count:
            job = min(self._waiting, key=lambda each: (self._running.get(each.owner, 0), each.turn))
            if busy == self._count and job.owner in self._running:
                return
            self._waiting.remove(job)
            if job.started.set_running_or_notify_cancel():
                job.is_first = job.owner not in self._with_first_job
                self._running[job.owner] += 1
                self._with_first_job.add(job.owner)
                job.started.set_result(None)
                (self._first_jobs if job.is_first else self._further_jobs).submit(self._work_on, job)

    def _work_on(self, job: _Job) -> None:
        try:
            if job.result.set_running_or_notify_cancel():
                job.result.set_result(job.work(job.abandoned))
        except Exception as error:
            job.result.set_exception(error)
        finally:
            with self._lock:
                self._running -= Counter([job.owner])
                if job.is_first:
                    self._with_first_job.remove(job.owner)
                self._start_due()


def _be_nice(niceness: int) -> None:
    if sys.platform == "linux":  # Elsewhere it would slow the whole process, and not this thread alone.
        os.nice(niceness)
