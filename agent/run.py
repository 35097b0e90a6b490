"""A run in progress: the loop's view of its session."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from agent import lease
from agent.flood import Flood
from agent.lease import Claim, Ending, Look
from memory.database import Database
from memory.values import Entry, Message, ModelCall, Note, Sender, Step

T = TypeVar("T")

DRAFT_NOT_SENT = (
    "You drafted this reply, but it was NOT sent, because more messages arrived:\n{draft}\n"
    "Write one new reply that takes the messages below into account."
)

log = logging.getLogger("midrun.runs")


class ActiveRun:
    def __init__(self, db: Database, claim: Claim, news: asyncio.Event, flood: Flood) -> None:
        self.db = db
        self.lease = claim.lease
        self.session = claim.session
        self.history = claim.history
        self.history_after = claim.run.history_after
        self.log = claim.run.log
        self.stopped = False
        self._started_at = claim.run.started_at
        self._news = news
        self._flood = flood

    @property
    def last_message(self) -> Message | None:
        values = (entry.value for entry in reversed(self.history))
        return next((each for each in values if isinstance(each, Message) and each.item.role == "customer"), None)

    @property
    def sender(self) -> Sender:
        return message.item.sender if (message := self.last_message) else Sender()

    async def read_inbox(self) -> bool:
        """Take what has arrived, waiting out pending items. Returns whether there was anything."""
        known = len(self.history)
        while True:
            async with self._flood.turn():
                self._news.clear()
                taken, look = await self.db.write(lease.read, self.lease)
            self.history += taken
            self.stopped = look.stopped
            if look.stopped or not look.pending:
                return len(self.history) > known
            await self._news.wait()

    async def has_news(self) -> bool:
        return _is_news(await self.db.read(lease.look, self.lease))

    async def unless_news(self, model_call: Coroutine[Any, Any, T]) -> T | None:
        """Make a model call, but cancel it as soon as a message is ready or the run is stopped."""
        record = ModelCall(time.time(), 0, "failed")
        try:
            result = await self._unless(_is_news, model_call)
            record.outcome = "cancelled" if result is None else "used"
            return result
        finally:
            record.ended_at = time.time()
            self.log.model_calls.append(record)

    async def unless_stopped(self, work: Coroutine[Any, Any, None]) -> None:
        await self._unless(lambda look: look.stopped, work)

    def add_step(self, entry_id: int, step: Step) -> None:
        self.history.append(Entry(entry_id, self.lease.run_id, step))

    async def finish(self, ending: Ending) -> bool:
        """Returns False if an answer came too late. The model is then shown it as a draft."""
        answers = self.last_message.ref if self.last_message else None
        if await self.db.write(lease.finish, self.lease, ending, self.log, answers):
            details = {"run": self.lease.run_id, "agent": self.session.agent, "status": ending.status}
            log.info(
                "run ended",
                extra=details | vars(self.log.usage) | {"seconds": round(time.time() - self._started_at, 3)},
            )
            return True
        assert ending.answer
        self.log.model_calls[-1].outcome = "discarded"
        self.history = [entry for entry in self.history if not isinstance(entry.value, Note)]
        note = Note(DRAFT_NOT_SENT.format(draft=ending.answer.text))
        self.history.append(Entry(self.history[-1].id, self.lease.run_id, note))
        return False

    async def _unless(self, interrupts: Callable[[Look], bool], work: Coroutine[Any, Any, T]) -> T | None:
        task = asyncio.create_task(work, name=f"run-{self.lease.run_id}")
        task.add_done_callback(lambda _: self._news.set())
        try:
            while not task.done():
                await self._news.wait()
                self._news.clear()
                if not task.done() and interrupts(await self.db.read(lease.look, self.lease)):
                    return None
            return task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])
            if not task.cancelled():
                task.exception()  # An interrupted call's failure is of no interest.


def _is_news(look: Look) -> bool:
    return look.stopped or look.ready
