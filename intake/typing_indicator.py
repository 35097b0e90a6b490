"""Shows a sender that the agent is at work."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from midrun.common.tasks import KeyedTasks
from midrun.common.trouble import Outage
from midrun.intake.channel import Channel
from midrun.memory import sessions
from midrun.memory.database import Database, until

SHOWN_AFTER = 0.3
"""Seconds. A quick answer needs no indicator."""
REQUESTS_AT_ONCE = 4
"""For each channel. Those for a crowd would otherwise take the processor and the connections from its answers."""


class TypingIndicator:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._tasks = KeyedTasks(self._show)
        self._slots: dict[Channel, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(REQUESTS_AT_ONCE))

    def start(self, channel: Channel, session_id: int, address: str) -> None:
        if seconds := channel.capabilities.typing_seconds:
            self._tasks.start((channel, session_id, address, seconds))

    async def close(self) -> None:
        await self._tasks.close()

    async def _show(self, key: tuple[Channel, int, str, float]) -> None:
        channel, session_id, address, seconds = key
        await asyncio.sleep(SHOWN_AFTER)
        is_shown = False
        while await self._show_if_busy(channel, session_id, address):
            is_shown = True
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds * 0.9):
                    await until(self._db, "session", session_id, lambda tx: not sessions.is_busy(tx, session_id))
        if is_shown:
            with suppress(Outage):
                await channel.hide_typing(address)

    async def _show_if_busy(self, channel: Channel, session_id: int, address: str) -> bool:
        async with self._slots[channel]:
            if is_busy := await self._db.read(sessions.is_busy, session_id):
                with suppress(Outage):
                    await channel.show_typing(address)
        return is_busy
