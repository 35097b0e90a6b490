"""A lock between processes that is cheap enough to take for every commit."""

import os
import time
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

WAIT_SECONDS = 30
POLL_SECONDS = 0.002


class WriteLock:
    """Its file stays open. `FileLock` opens it anew each time, which slows every turn."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        self._is_held = False

    def acquire(self) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while not self.try_acquire():
            if time.monotonic() > deadline:
                raise TimeoutError("another process is writing to it, and does not finish")
            time.sleep(POLL_SECONDS)

    def try_acquire(self) -> bool:
        self._is_held = self._is_held or lock_descriptor(self._file.fileno(), blocking=False)
        return self._is_held

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            unlock_descriptor(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
