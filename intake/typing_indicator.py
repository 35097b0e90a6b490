"""Shows a sender that the agent is at work."""

import asyncio
from contextlib import suppress

from midrun.common.tasks import KeyedTasks
from midrun.common.trouble import Outage
from midrun.intake.channel import Channel
from midrun.memory import sessions
from midrun.memory.database import Database, until

SHOWN_AFTER = 0.3
"""Seconds. A quick answer needs no indicator."""


class TypingIndicator:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._tasks = KeyedTasks(self._show)

    def start(self, channel: Channel, session_id: int, address: str) -> None:
        if seconds := channel.capabilities.typing_seconds:
            self._tasks.start((channel, session_id, address, seconds))

    async def close(self) -> None:
        await self._tasks.close()

    async def _show(self, key: tuple[Channel, int, str, float]) -> None:
        channel, session_id, address, seconds = key
        await asyncio.sleep(SHOWN_AFTER)
        if not await self._db.read(sessions.is_busy, session_id):
            return
        is_idle = False
        while not is_idle:
            with suppress(Outage):
                await channel.show_typing(address)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds * 0.9):
                    is_idle = await until(
                        self._db, "session", session_id, lambda tx: not sessions.is_busy(tx, session_id)
                    )
        with suppress(Outage):
            await channel.hide_typing(address)
