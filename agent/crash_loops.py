"""Work that may be what keeps crashing the process. Attempts are counted in the store before they start."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial

from midrun.common.retry import retry
from midrun.common.trouble import Trouble
from midrun.common.work_clock import queued
from midrun.memory import inbox
from midrun.memory.database import Database, StoreError
from midrun.memory.values import Message

SUSPECT_AFTER = 2
GIVE_UP_AFTER = 5


class Quarantine:
    """Lets suspects through one at a time, so that work which only shared a crash is not blamed for the next."""

    def __init__(self) -> None:
        self._alone = asyncio.Lock()

    def slot(self, earlier_attempts: int) -> AbstractAsyncContextManager[None]:
        return queued(self._alone) if earlier_attempts >= SUSPECT_AFTER else nullcontext()


@asynccontextmanager
async def counted_attempt(db: Database, message: Message) -> AsyncIterator[None]:
    """Count the attempt first, so that a file which kills the process is not tried for ever."""
    try:
        await db.write(inbox.set_attempts, message.id, message.attempts + 1)
        yield
    except asyncio.CancelledError:
        with suppress(StoreError):  # A clean shutdown is not the file's fault.
            await db.write(inbox.set_attempts, message.id, message.attempts)
        raise
    except Trouble:
        # Nor is an outage, or a crash during one. A full disk is waited out, or the attempt would stay counted.
        await retry(partial(db.write, inbox.set_attempts, message.id, 0), StoreError)
        raise
