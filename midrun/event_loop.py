"""Runs a command on the event loop, and ends promptly when it is done."""

import asyncio
import os
import platform
import sys
import threading
from collections.abc import Coroutine
from importlib.util import find_spec
from typing import Any

from midrun.common.trouble import Outage
from midrun.errors import UserError, report
from midrun.memory.database import StoreError

THREADS_GRACE = 2
INTERRUPTED = 130


def new_event_loop() -> asyncio.AbstractEventLoop:
    if platform.system() == "Windows":  # psycopg refuses the default loop there.
        return asyncio.SelectorEventLoop() if find_spec("psycopg") else asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def run(command: Coroutine[Any, Any, bool | None]) -> int:
    """Returns the exit status. A command that returns False has already said what went wrong."""
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        try:
            status = 1 if runner.run(command) is False else 0
        except (UserError, StoreError, Outage, OSError) as error:
            status = report(error)
        except KeyboardInterrupt:
            status = INTERRUPTED
        # All is saved by now. A thread that cannot be interrupted, such as a model's download, is not waited for.
        sys.stdout.flush()
        watchdog = threading.Timer(THREADS_GRACE, os._exit, [status])
        watchdog.start()
    watchdog.cancel()
    return status
