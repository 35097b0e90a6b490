"""Which dependencies are down, since when, and why. The log, the store and the team each hear of it from here."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from math import inf

from midrun.agent.notices import Notices
from midrun.common.breaker import Breaker, Down
from midrun.common.events import EventLog
from midrun.intake.alerts import alert_about_outage
from midrun.intake.channel import Channel
from midrun.memory import outages
from midrun.memory.database import StoreError
from midrun.memory.store import Store

BLIP_SECONDS = 1
"""A failure that is over sooner is no outage."""

log = EventLog("midrun.health")


class Health:
    def __init__(self, store: Store, channels: Sequence[Channel], notices: Notices) -> None:
        self._db = store.db
        self._alerting = [channel for channel in channels if channel.team_chat]
        self._notices = notices
        self._process = uuid.uuid4().hex
        self._breakers: dict[str, Breaker] = {}
        self._failed = asyncio.Event()
        self._logged: dict[str, Down] = {}
        self._stored: list[Down] = []
        self._stored_at = -inf
        for breaker in (store.db.breaker, store.files.breaker):
            self._watch(breaker)

    def breaker(self, dependency: str) -> Breaker:
        return self._breakers.get(dependency) or self._watch(Breaker(dependency))

    @property
    def dependencies(self) -> list[str]:
        return list(self._breakers)

    async def outages(self) -> list[Down]:
        """Those of every process."""
        try:
            others = await self._db.read(outages.reported, self._process)
        except StoreError as error:
            others = [Down(self._db.breaker.name, time.time(), str(error))]
        return outages.earliest([*self._own(), *others])

    async def report(self) -> None:
        """Runs until cancelled."""
        while True:
            self._failed.clear()
            self._log(downs := self._own())
            with suppress(StoreError):  # Its own breaker has it.
                await self._store(downs)
            is_watching = self._stored or self._logged or any(each.down for each in self._breakers.values())
            await asyncio.sleep(0.1)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._failed.wait(), BLIP_SECONDS if is_watching else None)

    def _watch(self, breaker: Breaker) -> Breaker:
        breaker.on_failure = self._failed.set
        return self._breakers.setdefault(breaker.name, breaker)

    def _own(self) -> list[Down]:
        downs = filter(None, (breaker.down for breaker in self._breakers.values()))
        return [down for down in downs if down.needs_person or time.time() - down.since > BLIP_SECONDS]

    def _log(self, downs: list[Down]) -> None:
        current = {down.dependency: down for down in downs}
        for name, down in current.items():
            if self._logged.get(name) != down:
                log.error("dependency down", extra={"dependency": name, "cause": down.cause})
        for name in self._logged.keys() - current.keys():
            seconds = round(time.time() - self._logged[name].since, 1)
            log.warning("dependency no longer failing", extra={"dependency": name, "seconds": seconds})
        self._logged = current

    async def _store(self, downs: list[Down]) -> None:
        if downs == self._stored and not (downs and time.monotonic() - self._stored_at > outages.REFRESH_SECONDS):
            return
        for down in downs:
            if down.needs_person and down not in self._stored:
                for channel in self._alerting:
                    await self._db.write(alert_about_outage, channel, self._notices, down)
        await self._db.write(outages.report, self._process, downs)
        self._stored, self._stored_at = downs, time.monotonic()
