"""Telegram's rate limits. A chat waits only for itself, and for its share of the overall limit."""

import asyncio
import time
from collections import deque

OVERALL = (30, 1.05)
PRIVATE_CHAT = (3, 3.0)
"""One a second on average. Telegram allows short bursts, so a quick exchange is not slowed."""
GROUP = (20, 60.5)


class RateLimit:
    """At most `count` events in any `seconds`."""

    def __init__(self, count: int, seconds: float) -> None:
        self._seconds = seconds
        self._times: deque[float] = deque(maxlen=count)

    @property
    def is_empty(self) -> bool:
        return not self._times or self._times[-1] + self._seconds < time.monotonic()

    async def enter(self) -> None:
        now = time.monotonic()
        is_full = len(self._times) == self._times.maxlen
        self._times.append(turn := max(now, self._times[0] + self._seconds) if is_full else now)
        if turn > now:
            await asyncio.sleep(turn - now)


class Pacer:
    def __init__(self) -> None:
        self._overall = RateLimit(*OVERALL)
        self._chats: dict[int, list[RateLimit]] = {}
        self._sweep_at = 1000

    async def wait(self, chat_id: int) -> None:
        if len(self._chats) > self._sweep_at:
            self._chats = {chat: limits for chat, limits in self._chats.items() if not limits[0].is_empty}
            self._sweep_at = 1000 + 2 * len(self._chats)
        rates = [GROUP, PRIVATE_CHAT] if chat_id < 0 else [PRIVATE_CHAT]
        for limit in [*self._chats.setdefault(chat_id, [RateLimit(*rate) for rate in rates]), self._overall]:
            await limit.enter()
