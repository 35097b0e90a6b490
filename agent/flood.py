"""In a flood of messages, accepting them comes before answering them."""

import asyncio
import time
from collections import deque
from contextlib import AbstractAsyncContextManager, nullcontext

MESSAGES, SECONDS = 50, 0.25
RUNS_AT_ONCE = 4


class Flood:
    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=MESSAGES)
        self._narrow = asyncio.Semaphore(RUNS_AT_ONCE)

    def note_arrival(self) -> None:
        self._arrivals.append(time.monotonic())

    def turn(self) -> AbstractAsyncContextManager[None]:
        """In a flood, few runs go on with each commit, and each that has had to wait takes several messages."""
        is_on = len(self._arrivals) == MESSAGES and self._arrivals[0] > time.monotonic() - SECONDS
        return self._narrow if is_on else nullcontext()
