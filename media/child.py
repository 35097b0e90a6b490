"""Run a reader in a child process (this module, as a program) with limits on its memory and time.

The libraries that read documents and videos inflate whatever a file asks for, and PDFium is not thread-safe.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import TypeVar

from midrun.media.errors import MediaError

T = TypeVar("T")

MAX_SECONDS = 60
"""Of processor time, so that a busy machine or a low priority does not make a sound file unreadable."""
MAX_WAIT_SECONDS = 600
MAX_MEMORY_BYTES = 1_000_000_000


def run_in_child(read: Callable[[], T], noun: str, *, limited: bool = True) -> T:
    """`read` and its result must be picklable. Only input that we made ourselves can go unlimited.

    Raises MediaError.
    """
    # The child's temporary files go with this folder, even if it is killed.
    with tempfile.TemporaryDirectory(prefix="midrun-") as scratch:
        try:
            child = subprocess.run(
                # -P: a module in the user's working folder must not stand in for one that the child imports.
                [sys.executable, "-P", "-m", __name__, *[str(MAX_SECONDS)] * limited],
                input=pickle.dumps(read),
                env=os.environ | {"TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"},
                capture_output=True,
                timeout=MAX_WAIT_SECONDS if limited else None,
            )
        except subprocess.TimeoutExpired as error:
            raise MediaError(f"the {noun} was not read within {MAX_WAIT_SECONDS} seconds") from error
    if sys.platform != "win32" and child.returncode == -signal.SIGXCPU:
        raise MediaError(f"the {noun} takes more than {MAX_SECONDS} seconds to read")
    if child.returncode:
        crash = ChildProcessError(child.stderr.decode(errors="replace")[-2000:])
        raise MediaError(f"the {noun} is damaged or needs too much memory to read") from crash
    result: T | MediaError = pickle.loads(child.stdout)
    if isinstance(result, MediaError):
        raise result
    return result


def _limit_self(seconds: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 5))
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


if __name__ == "__main__":
    if sys.argv[1:]:
        _limit_self(int(sys.argv[1]))
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except MediaError as refusal:
        outcome = refusal
    pickle.dump(outcome, sys.stdout.buffer)
