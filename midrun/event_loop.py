"""Runs a command on the event loop, and ends promptly when it is done."""

import asyncio
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any

from midrun.errors import UserError, report
from midrun.intake.file_reader import SpeechUnavailable
from midrun.memory.database import StoreError

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

THREADS_GRACE = 2
INTERRUPTED = 130


def run(command: Coroutine[Any, Any, bool | None]) -> int:
    """Returns the exit status. A command that returns False has already said what went wrong."""
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        try:
            status = 1 if runner.run(command) is False else 0
        except (UserError, StoreError, SpeechUnavailable, OSError) as error:
            status = report(error)
        except KeyboardInterrupt:
            status = INTERRUPTED
        # All is saved by now. A thread that cannot be interrupted, such as a model's download, is not waited for.
        sys.stdout.flush()
        watchdog = threading.Timer(THREADS_GRACE, os._exit, [status])
        watchdog.start()
    watchdog.cancel()
    return status
