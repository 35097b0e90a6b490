"""A run in progress, as any loop drives it: read the inbox, call tools, finish. The session rules are kept here."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from midrun.agent.backpressure import Backpressure
from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import Claim, Ending
from midrun.agent.tools.base import Toolbox
from midrun.agent.tools.step import StepRunner
from midrun.common.tasks import cancel_when
from midrun.memory.database import Database
from midrun.memory.runs import Status
from midrun.memory.values import Answer, Entry, Message, Step

T = TypeVar("T")

log = logging.getLogger("midrun.runs")


class Stopped(Exception):
    """The sender has stopped the run, or a person has taken over."""


class RunFailed(Exception):
    """Raised by a loop that gives up. `notice` names what the sender is told."""

    def __init__(self, error: str, status: Status = "failed", notice: str = "failed", rejected: bool = False) -> None:
        super().__init__(error)
        self.status = status
        self.notice = notice
        self.rejected = rejected


class Run:
    def __init__(
        self, db: Database, claim: Claim, inbox_changed: asyncio.Event, backpressure: Backpressure, live_tools: bool
    ) -> None:
        self.id = claim.run.id
        self.session = claim.session
        self.entries = claim.history
        """The session's history as far as it has been read, this run's part included."""
        self.began_after = claim.run.history_after
        """Entries with a higher id are this run's."""
        self.log = claim.run.log
        self.has_ended = False
        self._db = db
        self._claim = claim
        self._inbox_changed = inbox_changed
        self._backpressure = backpressure
        self._executes_effects = live_tools or claim.session.mode == "live"
        self._open_step: StepRunner | None = None

    @property
    def messages(self) -> list[Message]:
        """Those that this run has read, in order."""
        return [each.value for each in self.entries if each.id > self.began_after and isinstance(each.value, Message)]

    @property
    def last_message(self) -> Message | None:
        values = (entry.value for entry in reversed(self.entries))
        return next((each for each in values if isinstance(each, Message) and each.item.role == "customer"), None)

    async def read(self) -> list[Message]:
        """Take the messages that have arrived since, waiting out pending ones. Raises Stopped."""
        known = len(self.entries)
        while True:
            async with self._backpressure.slot():
                self._inbox_changed.clear()
                taken, inbox = await self._db.write(run_transactions.read_inbox, self._claim.token)
            self.entries += taken
            if inbox.stopped:
                raise Stopped
            if not inbox.pending:
                return [each.value for each in self.entries[known:] if isinstance(each.value, Message)]
            await self._inbox_changed.wait()

    async def cancel_on_message(self, work: Coroutine[Any, Any, T]) -> T | None:
        """For work that a message makes worthless, such as a model call. None if one became ready first."""
        return await cancel_when(self._inbox_changed, self._has_ready_message, work)

    async def call_tools(self, step: Step, toolbox: Toolbox) -> None:
        """Give each of the step's calls a status and a result. None with side effects starts while a message waits."""
        self._open_step = StepRunner(self._db, self._claim, step, self._executes_effects)
        await self._open_step.run_calls(list(step.calls), toolbox)
        await self._close_step()

    async def finish(self, answer: Answer | None, *, flag: str | None = None, summarize: bool = False) -> bool:
        """End the run, and send the answer. False if a message has made it stale: read, and answer anew."""
        return await self.end(Ending("completed", answer, flag=flag, summarize=summarize))

    async def end(self, ending: Ending) -> bool:
        await self._close_step()
        answers = self.last_message.ref if self.last_message else None
        self.has_ended = await self._db.write(run_transactions.finish_run, self._claim.token, ending, self.log, answers)
        if self.has_ended:
            details = {"run": self.id, "agent": self.session.agent, "status": ending.status}
            seconds = round(time.time() - self._claim.run.started_at, 3)
            log.info("run ended", extra=details | vars(self.log.usage) | {"seconds": seconds})
        return self.has_ended

    async def _has_ready_message(self) -> bool:
        return (await self._db.read(run_transactions.peek_inbox, self._claim.token)).ready

    async def _close_step(self) -> None:
        if runner := self._open_step:
            self.entries.append(Entry(await runner.close(), self.id, runner.step))
            self._open_step = None
