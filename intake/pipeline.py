"""The way that every message takes, whichever channel it came by: accept, normalize, route, loop."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agent import router
from agent.notices import Notices
from agent.router import Policy, Receipt
from agent.runner import Runner
from intake.keys import KeyTemplate, Origin
from intake.normalize import Normalizer
from intake.reading import Reader
from intake.tasks import KeyedTasks
from memory.database import Job
from memory.sqlite import EmbeddedDatabase
from memory.store import Store, unfinished_jobs
from memory.values import Item, Mode, SessionKey

log = logging.getLogger("midrun.intake")


@dataclass(frozen=True)
class Routing:
    """How an agent's messages are sorted into sessions and runs."""

    policy: Policy
    key: KeyTemplate


@dataclass(frozen=True)
class Pipeline:
    store: Store
    routings: Mapping[str, Routing]
    reader: Reader
    normalizer: Normalizer
    runner: Runner
    notices: Notices

    def session_key(self, agent: str, mode: Mode, origin: Origin) -> SessionKey:
        return SessionKey(agent, mode, origin.channel, self.routings[agent].key.render(origin))

    async def accept(self, key: SessionKey, item: Item) -> Receipt:
        """Returns once the item is safely stored."""
        self.runner.flood.note_arrival()
        receipt = await self.store.db.write(router.accept, key, item, self.routings[key.agent].policy)
        log_accepted(key, receipt)
        return receipt

    async def perform(self, job: Job) -> None:
        work = {
            "normalize": self.normalizer.normalize,
            "ocr": self.normalizer.read_images_later,
            "run": self.runner.run,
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


def log_accepted(key: SessionKey, receipt: Receipt) -> None:
    if not receipt.repeat:
        log.debug("message accepted", extra={"channel": key.channel, "delivered": receipt.delivered})
