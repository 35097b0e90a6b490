"""The steps and the time that a run has for each message."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from midrun.agent.run import RunFailed


class Budget:
    def __init__(self, max_steps: int, seconds: float) -> None:
        self._max_steps = max_steps
        self._seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._steps = self._max_steps
        self._deadline = time.monotonic() + self._seconds

    def take_step(self) -> float:
        """Returns the seconds left."""
        self._steps -= 1
        if self._steps < 0:
            raise RunFailed(f"no answer after {self._max_steps} steps", "out_of_budget")
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise RunFailed(f"no answer within {self._seconds:g} s", "out_of_budget")
        return seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        since = time.monotonic()
        yield
        self._deadline += time.monotonic() - since
