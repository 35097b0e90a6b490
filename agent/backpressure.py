"""In a flood of messages, accepting them comes before answering them."""

import asyncio
import time
from collections import deque
from contextlib import AbstractAsyncContextManager, nullcontext

MESSAGES, SECONDS = 50, 0.25
RUNS_AT_ONCE = 4


class Backpressure:
    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=MESSAGES)
        self._slots = asyncio.Semaphore(RUNS_AT_ONCE)

    def note_arrival(self) -> None:
        """A batch counts once, since it waits for only one commit."""
        self._arrivals.append(time.monotonic())

    def slot(self) -> AbstractAsyncContextManager[None]:
        """In a flood, few runs go on with each commit, and each that has had to wait takes several messages."""
        is_flooded = len(self._arrivals) == MESSAGES and self._arrivals[0] > time.monotonic() - SECONDS
        return self._slots if is_flooded else nullcontext()
