"""Threads that take the job with the earliest turn, so short notes pass long ones."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from queue import PriorityQueue
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")
Job = Callable[[threading.Event], T]  # the event is set once nobody waits for the result

LONGEST_WAIT = 30.0  # seconds for which later jobs may pass one; a bound, so that none starves


class Workers:
    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "speech")
        self._waiting: PriorityQueue[tuple[float, int, Callable[[], Any], Future[Any]]] = PriorityQueue()
        self._order = count()

    async def run(self, job: Job[T], note_seconds: float) -> T:
        stop = threading.Event()
        result: Future[T] = Future()
        turn = monotonic() + min(note_seconds, LONGEST_WAIT)
        self._waiting.put((turn, next(self._order), lambda: job(stop), result))
        self._pool.submit(self._run_next)
        try:
            return await asyncio.wrap_future(result)
        finally:
            stop.set()

    async def close(self) -> None:
        await asyncio.to_thread(self._pool.shutdown)

    def _run_next(self) -> None:
        *_, job, result = self._waiting.get()
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(job())
            except Exception as error:
                result.set_exception(error)
