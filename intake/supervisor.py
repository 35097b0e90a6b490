"""Keeps each channel running apart from the others: whatever fails is started again, and stops nothing else."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from midrun.common.tasks import run_together, supervise
from midrun.common.trouble import Outage
from midrun.intake.alerts import Alerts
from midrun.intake.bookmark import Bookmark
from midrun.intake.channel import Arrival, Channel, Outcome
from midrun.intake.delivery import Delivery
from midrun.intake.pipeline import Pipeline
from midrun.memory import outbox


async def run_channels(
    pipeline: Pipeline, agents: Collection[str], default_agent: str, announce: Callable[[str], None]
) -> None:
    """Runs until cancelled. `announce` is given what each channel says once it has connected."""
    work = []
    for channel in pipeline.channels:
        # The default agent also raises the alerts of agents that are not on this channel.
        absent = set(agents) - {each.agent for each in pipeline.channels if each.name == channel.name}
        about = {channel.agent, *(absent if channel.agent == default_agent else ())}
        work.append(supervise(partial(_Supervised(pipeline, channel, about).run, announce)))
    await run_together(*work)


class _Supervised:
    def __init__(self, pipeline: Pipeline, channel: Channel, alerts_about: set[str]) -> None:
        self._pipeline = pipeline
        self._channel = channel
        self._route = outbox.route(channel.agent, "live", channel.name)
        self._alerts_about = alerts_about
        self._breaker = pipeline.health.breaker(channel.dependency("receiving"))

    async def run(self, announce: Callable[[str], None]) -> None:
        channel = self._channel
        with self._watched():
            for line in await channel.connect():
                announce(line)
        if channel.capabilities.pushes:
            # Polling must be one process's work. So is sending, which makes the rate limits hold for all.
            await self._pipeline.store.db.lead(self._route, self._lead)

    async def _lead(self) -> None:
        pipeline, channel = self._pipeline, self._channel
        delivery = Delivery(pipeline.store, channel, pipeline.health.breaker(channel.dependency("sending")))
        work = [supervise(self._receive), supervise(partial(channel.offer_commands, pipeline.notices)), delivery.run()]
        if chat := channel.team_chat:
            work.append(supervise(Alerts(pipeline.store.db, pipeline.notices, channel, chat, self._alerts_about).run))
        await run_together(*work)

    async def _receive(self) -> None:
        with self._watched():
            await self._channel.resume(self._accept, Bookmark(self._pipeline.store.db, self._route))

    async def _accept(self, channel: Channel, arrivals: Sequence[Arrival]) -> list[Outcome]:
        self._breaker.record_success()
        return await self._pipeline.accept(channel, arrivals)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except Outage as outage:
            self._breaker.record_failure(outage)
            raise
        self._breaker.record_success()
