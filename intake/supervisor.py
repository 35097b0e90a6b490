"""Keeps each channel running apart from the others: whatever fails is started again, and stops nothing else."""

from collections.abc import Callable, Collection
from functools import partial

from midrun.common.tasks import run_together, supervise
from midrun.intake.alerts import Alerts
from midrun.intake.channel import Channel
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
        work.append(supervise(partial(_run, pipeline, channel, about, announce)))
    await run_together(*work)


async def _run(pipeline: Pipeline, channel: Channel, about: set[str], announce: Callable[[str], None]) -> None:
    for line in await channel.connect():
        announce(line)
    if channel.capabilities.pushes:
        # Polling must be one process's work. So is sending, which makes the rate limits hold for all.
        route = outbox.route(channel.agent, "live", channel.name)
        await pipeline.store.db.lead(route, partial(_lead, pipeline, channel, about))


async def _lead(pipeline: Pipeline, channel: Channel, about: set[str]) -> None:
    work = [supervise(partial(channel.receive, pipeline.accept)), Delivery(pipeline.store, channel).run()]
    if channel.team_chat:
        work.append(supervise(Alerts(pipeline.store.db, pipeline.notices, channel, channel.team_chat, about).run))
    await run_together(*work)
