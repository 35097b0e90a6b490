"""Up to when a channel has heard everything, for one that can fetch what was written while midrun was away."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from midrun.memory import bookmarks
from midrun.memory.database import Database

MOVE_SECONDS = 15
OVERLAP_SECONDS = 45
"""It covers a connection that died unnoticed, and clocks that differ. What is heard twice is dropped as a repeat."""
LONGEST_ABSENCE = 7 * 86400
"""Nobody still waits for an answer to anything older."""


class Bookmark:
    def __init__(self, db: Database, route: str) -> None:
        self._db = db
        self._route = route

    async def read(self) -> float:
        """From when on messages may have been missed. On the first start, none were."""
        now = time.time()
        began_at, heard_until = await self._db.write(bookmarks.begin, self._route, now)
        return max(began_at, heard_until - OVERLAP_SECONDS, now - LONGEST_ABSENCE)

    async def keep(self, catch_up: Callable[[], Awaitable[None]]) -> NoReturn:
        """Catch up, and then move along with the time until cancelled. Call it while live messages are being heard."""
        await catch_up()
        while True:
            await asyncio.sleep(MOVE_SECONDS)
            await self._db.write(bookmarks.move, self._route, time.time())
