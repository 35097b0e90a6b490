"""Chores of a long-running process."""

import asyncio
import logging
import signal
import time
from collections.abc import Coroutine
from typing import Any

from intake.pipeline import Pipeline
from media.errors import MediaError
from memory import sessions
from memory.store import Store
from midrun.settings import Settings

ERASED_AT_ONCE = 1000

log = logging.getLogger("midrun.serve")


def stop_on_signals() -> asyncio.Event:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once, which loses nothing."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopping.set)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    return stopping


async def until_set(event: asyncio.Event, work: Coroutine[Any, Any, None]) -> None:
    task, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    waiting.add_done_callback(lambda _: task.cancel())
    try:
        await asyncio.wait([task])
    finally:
        waiting.cancel()
        await asyncio.wait([task])
    if not task.cancelled():
        task.result()


async def erase_expired(store: Store, days: float) -> None:
    period = days * 86400
    while True:
        while expired := await store.db.read(sessions.idle_since, time.time() - period, ERASED_AT_ONCE):
            await store.erase(expired, idle_since=time.time() - period)
            log.info("sessions expired", extra={"count": len(expired)})
        await asyncio.sleep(min(period / 4, 3600))


async def preload_speech(settings: Settings, pipeline: Pipeline) -> None:
    try:
        if settings.speech.preload:
            await pipeline.reader.transcriber.load()
    except MediaError as error:
        log.error("the speech model did not load: %s", error)
