"""Keeps a customer's messages in order. WhatsApp can let one overtake another that has not been delivered yet."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from cachetools import TTLCache

TEXT_SECONDS, FILE_SECONDS = 2, 10
"""The longest wait for a delivery. None comes while the phone is off, and by then WhatsApp has the message queued."""


@dataclass(frozen=True)
class _Sent:
    arrived: asyncio.Event
    is_file: bool
    at: float


class Sequencer:
    def __init__(self) -> None:
        self._last: TTLCache[str, _Sent] = TTLCache(100_000, FILE_SECONDS)
        # A status can come before the response that gives the message's id.
        self._arrived: TTLCache[str, asyncio.Event] = TTLCache(100_000, 60)

    def note_sent(self, address: str, message_id: str, is_file: bool) -> None:
        self._last[address] = _Sent(self._arrived.setdefault(message_id, asyncio.Event()), is_file, time.monotonic())

    def note_settled(self, message_id: str) -> None:
        """It was delivered, or never will be."""
        self._arrived.setdefault(message_id, asyncio.Event()).set()

    def note_heard(self, address: str) -> None:
        """Whoever writes is online, and has had any text. A file can still be on its way."""
        if (last := self._last.get(address)) and not last.is_file:
            last.arrived.set()

    async def wait(self, address: str) -> None:
        if last := self._last.get(address):
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    last.at + (FILE_SECONDS if last.is_file else TEXT_SECONDS) - time.monotonic()
                ):
                    await last.arrived.wait()
