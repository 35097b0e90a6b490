"""Chores of a long-running process."""

import asyncio
import signal
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from midrun.agent.session.approvals import expire
from midrun.common.events import EventLog
from midrun.common.tasks import run_together
from midrun.intake.pipeline import Pipeline
from midrun.media.errors import MediaError
from midrun.memory import approvals, reindexing, sessions
from midrun.memory.database import Database
from midrun.memory.store import Store
from midrun.settings import Settings

HOUR, DAY = 3600, 86400
ERASED_AT_ONCE = 1000

log = EventLog("midrun.serve")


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


async def clean_up(store: Store, retention_days: float | None) -> None:
    erasing = [_erase_expired(store, retention_days * DAY)] if retention_days else []
    await run_together(_drop_strays(store), _expire_approvals(store.db), reindexing.catch_up(store.db), *erasing)


async def _expire_approvals(db: Database) -> None:
    with db.signals.watch("approval") as changed:
        while True:
            changed.clear()
            approval = await db.read(approvals.next_to_expire)
            if approval and approval.expires_at <= time.time():
                with suppress(sessions.UnknownSession):
                    await db.write(expire, approval)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(approval.expires_at - time.time() if approval else None):
                    await changed.wait()


async def _erase_expired(store: Store, period: float) -> None:
    while True:
        while expired := await store.db.read(sessions.expired, time.time() - period, ERASED_AT_ONCE):
            await store.erase(expired, idle_since=time.time() - period)
            log.info("sessions expired", extra={"count": len(expired)})
        await asyncio.sleep(min(period / 4, HOUR))


async def _drop_strays(store: Store) -> None:
    await asyncio.sleep(60)  # It walks through every file, which is no work for the start.
    while True:
        await store.drop_strays(time.time() - DAY)
        await asyncio.sleep(DAY)


async def preload_speech(settings: Settings, pipeline: Pipeline) -> None:
    try:
        if settings.speech.preload:
            await pipeline.reader.transcriber.load()
    except MediaError as error:
        log.error("the speech model did not load: %s", error)
