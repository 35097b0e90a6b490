"""The way that every message takes, whichever channel it came by: accept, normalize, route, loop."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from midrun.agent.backpressure import Backpressure
from midrun.agent.notices import Notices
from midrun.agent.runner import Runner
from midrun.agent.session.router import Receipt
from midrun.common import tracing
from midrun.common.events import EventLog
from midrun.common.tasks import KeyedTasks
from midrun.intake.admission import Admission
from midrun.intake.channel import Arrival, Channel, Incoming, Outcome
from midrun.intake.file_reader import Reader
from midrun.intake.health import Health
from midrun.intake.image_text import ImageTexts
from midrun.intake.normalize import Normalizer
from midrun.intake.typing_indicator import TypingIndicator
from midrun.memory.database import Job
from midrun.memory.sqlite.embedded import EmbeddedDatabase
from midrun.memory.store import Store, unfinished_jobs

log = EventLog("midrun.intake")


@dataclass(frozen=True)
class Pipeline:
    store: Store
    channels: Sequence[Channel]
    admission: Admission
    backpressure: Backpressure
    typing: TypingIndicator
    reader: Reader
    normalizer: Normalizer
    image_texts: ImageTexts
    runner: Runner
    notices: Notices
    health: Health

    async def accept(self, channel: Channel, arrivals: Sequence[Arrival]) -> list[Outcome]:
        """Returns what became of each arrival, once all are safely stored. Raises StoreError."""
        self.backpressure.note_arrival()
        if not arrivals:
            return []
        with tracing.span(f"accept {channel.name}", {"gen_ai.agent.name": channel.agent}):
            outcomes = await self.admission.admit(channel, _traced(arrivals))
        for arrival, outcome in zip(arrivals, outcomes, strict=True):
            if isinstance(arrival, Incoming) and isinstance(outcome, Receipt) and not outcome.repeat:
                log.debug("message accepted", extra={"channel": channel.name, "delivered": outcome.delivered})
                if arrival.item.addressed and not arrival.item.command:
                    self.typing.start(channel, outcome.session_id, arrival.item.address)
        return outcomes

    async def perform(self, job: Job) -> None:
        work: dict[str, Callable[[int], Awaitable[None]]] = {
            "normalize": self.normalizer.normalize,
            "ocr": self.image_texts.read_later,
            "run": partial(self.runner.run, session_id=job.session_id),
            "summarize": self.runner.summarize,
        }
        await work[job.kind](job.id)

    @asynccontextmanager
    async def working(self, session_id: int | None = None) -> AsyncIterator[KeyedTasks[Job]]:
        """Perform an embedded store's jobs in this process.

        First come those that were left unfinished: all of them or, beside a running server, one session's.
        """
        db = self.store.db
        assert isinstance(db, EmbeddedDatabase)
        jobs = KeyedTasks(self.perform)
        db.on_job = jobs.start
        try:
            for job in await db.read(unfinished_jobs):
                if session_id in (None, job.session_id):
                    jobs.start(job)
            yield jobs
        finally:
            await jobs.close()


def _traced(arrivals: Sequence[Arrival]) -> Sequence[Arrival]:
    if (trace := tracing.traceparent()) is None:
        return arrivals
    return [
        replace(each, item=replace(each.item, trace=trace)) if isinstance(each, Incoming) else each for each in arrivals
    ]
