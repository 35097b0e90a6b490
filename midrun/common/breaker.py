"""A circuit breaker for one dependency: it keeps retries few, and tells an outage from one item's own fault."""

import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from cachetools import TTLCache

from midrun.common.trouble import Outage, OwnFault, Trouble

T = TypeVar("T")

SHORTEST_GAP, LONGEST_GAP = 0.25, 5
"""Seconds between the retries that are let through. The gap grows with the outage."""
NEUTRAL_AFTER = 10
"""Seconds for which work has to fail before a neutral request is spent on it."""
OWN_AFTER_STRIKES, OWN_AFTER_SECONDS = 3, 60
FORGOTTEN_AFTER = 180
"""With nothing tried for this long, it is no longer known to be down."""


@dataclass(frozen=True)
class Down:
    dependency: str
    since: float
    cause: str
    needs_person: bool = False


@dataclass
class _Failing:
    since: float
    successes: int
    """The dependency's count when this work last failed."""
    strikes: int = 0
    """Its failures with other work passing in between."""
    first_strike_at: float = 0


class Breaker:
    def __init__(self, name: str) -> None:
        self.name = name
        self.on_failure: Callable[[], None] = lambda: None
        self._down: Down | None = None
        self._known_until = self._next_retry_at = 0.0
        self._successes = 0
        self._failing: TTLCache[Hashable, _Failing] = TTLCache(100_000, 2 * 3600)

    @property
    def down(self) -> Down | None:
        return self._down if time.time() < self._known_until else None

    def record_success(self) -> None:
        self._down = None
        self._successes += 1

    def record_failure(self, error: Trouble, began_at: float | None = None) -> None:
        now, earlier = time.time(), self.down
        outage = error if isinstance(error, Outage) else Outage(str(error))
        self._down = Down(self.name, earlier.since if earlier else began_at or now, str(error), outage.needs_person)
        self._known_until = now + FORGOTTEN_AFTER + (outage.retry_after or 0)
        self.on_failure()

    async def call(
        self,
        key: Hashable,
        work: Callable[[], Awaitable[T]],
        *,
        neutral: Callable[[], Awaitable[object]] | None = None,
        proves: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """Try once the work that `key` names. Raises Outage, or OwnFault once there is evidence for it.

        A first try always goes out, so that nobody waits for another's failure. `neutral` is a request that a sound
        dependency would pass, and `proves` says whether a result shows that the dependency was really used.
        """
        began_at, successes = time.time(), self._successes
        if key in self._failing and (down := self.down):
            if began_at < self._next_retry_at:
                raise Outage(down.cause, needs_person=down.needs_person)
            self._next_retry_at = began_at + min(max((began_at - down.since) / 4, SHORTEST_GAP), LONGEST_GAP)
        try:
            result = await work()
        except Outage as outage:
            self.record_failure(outage, began_at if successes == self._successes else None)
            if await self._is_own_fault(key, outage, neutral):
                raise OwnFault(str(outage)) from None
            raise
        self._failing.pop(key, None)
        if proves(result):
            self.record_success()
        return result

    async def _is_own_fault(
        self, key: Hashable, outage: Outage, neutral: Callable[[], Awaitable[object]] | None
    ) -> bool:
        now = time.time()
        failing = self._failing[key] = self._failing.get(key) or _Failing(now, self._successes)
        others_passed, failing.successes = self._successes > failing.successes, self._successes
        if outage.needs_person or outage.is_rate_limit:
            return False
        if not others_passed and neutral and now - failing.since > NEUTRAL_AFTER:
            with suppress(Outage):
                await neutral()
                self.record_success()  # It counts against this work only if that fails again.
        if not others_passed:
            return False
        if not failing.strikes or now - failing.first_strike_at > 10 * OWN_AFTER_SECONDS:
            failing.strikes, failing.first_strike_at = 0, now  # Strikes far apart are from outages apart.
        failing.strikes += 1
        if failing.strikes < OWN_AFTER_STRIKES or now - failing.first_strike_at < OWN_AFTER_SECONDS:
            return False
        del self._failing[key]
        return True
