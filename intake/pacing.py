"""A channel's rate limits. A chat waits only for itself, and for its share of the overall limit."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable

Rate = tuple[int, float]
"""At most so many events in any so many seconds."""


class RateLimit:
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
    def __init__(self, *overall: Rate) -> None:
        self._overall = [RateLimit(*rate) for rate in overall]
        self._chats: dict[Hashable, list[RateLimit]] = {}
        self._sweep_at = 1000

    async def wait(self, chat: Hashable, *rates: Rate) -> None:
        """`rates` are the chat's own, the longest first."""
        if len(self._chats) > self._sweep_at:
            self._chats = {each: limits for each, limits in self._chats.items() if not limits[0].is_empty}
            self._sweep_at = 1000 + 2 * len(self._chats)
        for limit in [*self._chats.setdefault(chat, [RateLimit(*rate) for rate in rates]), *self._overall]:
            await limit.enter()
