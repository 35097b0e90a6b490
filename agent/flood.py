"""In a flood of messages, accepting them comes before starting their runs."""

import asyncio
import time
from collections import deque
from contextlib import AbstractAsyncContextManager, nullcontext

MESSAGES, SECONDS = 50, 0.25
STARTING_AT_ONCE = 4


class Flood:
    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=MESSAGES)
        self._narrow = asyncio.Semaphore(STARTING_AT_ONCE)

    def note_arrival(self) -> None:
        self._arrivals.append(time.monotonic())

    def turn_to_start(self) -> AbstractAsyncContextManager[None]:
        """Then few runs start with each commit, and each that has had to wait takes several messages."""
        is_on = len(self._arrivals) == MESSAGES and self._arrivals[0] > time.monotonic() - SECONDS
        return self._narrow if is_on else nullcontext()
