"""A run in progress, as any loop drives it: read the inbox, call tools, finish. The session rules are kept here."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

from midrun.agent.backpressure import Backpressure
from midrun.agent.session import run_transactions
from midrun.agent.session.delays import Delays
from midrun.agent.session.run_transactions import Claim, Ending
from midrun.agent.tools.base import Toolbox
from midrun.agent.tools.step import StepRules, StepRunner
from midrun.common.tasks import cancel_when
from midrun.common.trouble import Outage
from midrun.common.work_clock import waiting
from midrun.memory.database import Database
from midrun.memory.runs import Status
from midrun.memory.values import Answer, Entry, Message, Step

T = TypeVar("T")

log = logging.getLogger("midrun.runs")


class Stopped(Exception):
    """The sender has stopped the run, or a person has taken over."""


class PassedOn(Exception):
    """A call with side effects waits for messages that this run has no room for, so the next run goes on from here."""


class RunFailed(Exception):
    """Raised by a loop that gives up. `notice` names what the sender is told."""

    def __init__(self, error: str, status: Status = "failed", notice: str = "failed") -> None:
        super().__init__(error)
        self.status = status
        self.notice = notice


@dataclass(frozen=True)
class Shared:
    """What all runs of a process work with."""

    db: Database
    backpressure: Backpressure
    delays: Delays
    step_rules: StepRules


class Run:
    def __init__(self, shared: Shared, claim: Claim, inbox_changed: asyncio.Event) -> None:
        self.id = claim.run.id
        self.session = claim.session
        self.entries = claim.history
        """The session's history as far as it has been read, this run's part included."""
        self.began_after = claim.run.history_after
        """Entries with a higher id are this run's."""
        self.log = claim.run.log
        self.more_waiting = False
        """It has taken as many messages as it may, and later ones wait for the next run."""
        self.has_ended = False
        self._shared = shared
        self._db = shared.db
        self._claim = claim
        self._inbox_changed = inbox_changed
        self._open_step: StepRunner | None = None
        self._effect_was_held = False
        self._is_forgiven = False
        self._delayed_since = inf

    @property
    def messages(self) -> list[Message]:
        """Those that this run has read, in order."""
        return [each.value for each in self.entries if each.id > self.began_after and isinstance(each.value, Message)]

    @property
    def last_message(self) -> Message | None:
        values = (entry.value for entry in reversed(self.entries))
        return next((each for each in values if isinstance(each, Message) and each.item.role == "customer"), None)

    async def read(self) -> list[Message]:
        """Take the messages that have arrived since, waiting out pending ones. Raises Stopped or PassedOn."""
        known = len(self.entries)
        with waiting():
            while True:
                async with self._shared.backpressure.slot():
                    self._inbox_changed.clear()
                    taken, inbox = await self._db.write(run_transactions.read_inbox, self._claim.token)
                self.entries += taken
                if inbox.stopped:
                    raise Stopped
                if not inbox.pending:
                    break
                await self._inbox_changed.wait()
        if inbox.overflow and self._effect_was_held:
            raise PassedOn
        self.more_waiting, self._effect_was_held = inbox.overflow, False
        return [each.value for each in self.entries[known:] if isinstance(each.value, Message)]

    async def cancel_on_message(self, work: Coroutine[Any, Any, T]) -> T | None:
        """For work that a message makes worthless, such as a model call. None if there is news to `read` first."""
        return await cancel_when(self._inbox_changed, self._has_news, work)

    async def call_tools(self, step: Step, toolbox: Toolbox) -> None:
        """Give each of the step's calls a status and a result. None with side effects starts while a message waits."""
        rules, self._delayed_since = self._shared.step_rules, inf
        async with rules.quarantine.slot(self._claim.run.attempts):
            self._open_step = runner = StepRunner(self._db, self._claim, step, rules, self.report_outage)
            await runner.run_calls(list(step.calls), toolbox)
            await self._close_step()
        self._effect_was_held |= runner.held_an_effect

    async def report_outage(self, since: float, outage: Outage) -> None:
        """Say that the answer is waiting for a dependency. If that lasts, the sender and the team are told."""
        if not self._is_forgiven:
            await self._db.write(run_transactions.forgive_run, self._claim.token)
            self._is_forgiven = True
        self._delayed_since = min(self._delayed_since, since)  # A new message begins a new call, but no new wait.
        if self.last_message:
            await self._shared.delays.report(self.last_message, self._delayed_since, outage)

    async def finish(self, answer: Answer | None, *, flag: str | None = None, summarize: bool = False) -> bool:
        """End the run, and send the answer. False if a message has made it stale: read, and answer anew."""
        return await self.end(Ending("completed", answer, flag=flag, summarize=summarize))

    async def end(self, ending: Ending) -> bool:
        await self._close_step()
        token, answers = self._claim.token, self.last_message.ref if self.last_message else None
        if status := await self._db.write(
            run_transactions.finish_run, token, ending, self.log, answers, self.more_waiting
        ):
            self.has_ended = True
            details = {"run": self.id, "agent": self.session.agent, "status": status}
            seconds = round(time.time() - self._claim.run.started_at, 3)
            log.info("run ended", extra=details | vars(self.log.usage) | {"seconds": seconds})
        return self.has_ended

    async def _has_news(self) -> bool:
        inbox = await self._db.read(run_transactions.peek_inbox, self._claim.token)
        return inbox.ready or (inbox.overflow and not self.more_waiting)

    async def _close_step(self) -> None:
        if runner := self._open_step:
            self.entries.append(Entry(await runner.close(), self.id, runner.step))
            self._open_step = None
