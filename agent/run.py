"""A run in progress, as any loop drives it: read the inbox, call tools, finish. The session rules are kept here."""

import asyncio
import time
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any, TypeVar

from midrun.agent.backpressure import Backpressure
from midrun.agent.loop.wording import SKIPPED
from midrun.agent.notices import Notices, language_of
from midrun.agent.opening_hours import OpeningHours
from midrun.agent.session import permits, run_transactions, settling
from midrun.agent.session.delays import Delays
from midrun.agent.session.run_transactions import NOT_STARTED, Claim, Ending, StillTyping
from midrun.agent.tools.base import Toolbox
from midrun.agent.tools.open_requests import decisions
from midrun.agent.tools.step import ON_APPROVAL, StepRules, StepRunner
from midrun.common import tracing
from midrun.common.events import EventLog
from midrun.common.tasks import cancel_when
from midrun.common.trouble import Outage
from midrun.common.work_clock import waiting
from midrun.memory.runs import Status
from midrun.memory.store import Store
from midrun.memory.values import Answer, Entry, Message, Step, ToolCall

T = TypeVar("T")

log = EventLog("midrun.runs")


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
class Manners:
    """What differs from one agent's runs to another's."""

    step_rules: StepRules
    settle_seconds: float | None = 0
    """How long every answer is held after the last message. None: only where more seems to be coming. 0: never."""
    earlier_entries: int = 600
    """A bound on the history that each turn loads. Summaries keep the built-in loop's well below it."""


@dataclass(frozen=True)
class Shared:
    """What all runs of a process work with."""

    store: Store
    backpressure: Backpressure
    delays: Delays
    notices: Notices
    opening_hours: OpeningHours
    manners: Mapping[str, Manners]
    """By agent, and a default for any that has left the settings."""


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
        self.store = shared.store
        self.token = claim.token
        self.more_files = claim.more_files
        self._shared = shared
        self._manners = shared.manners[claim.session.agent]
        self._db = shared.store.db
        self._claim = claim
        self._asked_for_person = False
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
    def calls(self) -> list[ToolCall]:
        steps = [each.value for each in self.entries if each.id > self.began_after and isinstance(each.value, Step)]
        return [call for step in steps for call in step.calls]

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
                    taken, inbox = await self._db.write(run_transactions.read_inbox, self.token)
                self.entries += taken
                if inbox.stopped:
                    raise Stopped
                if not inbox.pending:
                    break
                await self._inbox_changed.wait()
        if inbox.overflow and self._effect_was_held:
            raise PassedOn
        self.more_waiting, self._effect_was_held = inbox.overflow, False
        messages = [each.value for each in self.entries[known:] if isinstance(each.value, Message)]
        for message in messages:
            tracing.link_to(message.item.trace)
        return messages

    async def cancel_on_message(self, work: Coroutine[Any, Any, T]) -> T | None:
        """For work that a message makes worthless, such as a model call. None if there is news to `read` first."""
        return await cancel_when(self._inbox_changed, self._has_news, work)

    async def call_tools(self, step: Step, toolbox: Toolbox) -> Mapping[str, object]:
        """Give each of the step's calls a status and a result. None with side effects starts while a message waits.

        Returns what each call that was made returned or raised, by its id.
        """
        rules, self._delayed_since = self._manners.step_rules, inf
        await self._close_step()
        async with rules.quarantine.slot(self._claim.run.attempts):
            self._open_step = runner = StepRunner(self.store, self._claim, step, rules, self.report_outage)
            await runner.run_calls(list(step.calls), toolbox)
            await self._close_step()
        self._effect_was_held |= runner.held_an_effect
        self._asked_for_person |= runner.raised_flag
        return runner.outcomes

    async def approved_calls(self) -> list[ToolCall]:
        """Calls to make without asking the model: they are approved, and the customer has written nothing since."""
        if not decisions(self._claim):
            return []
        tried = {call.id for call in self.calls if call.result not in (SKIPPED, NOT_STARTED)}
        due = [
            each
            for each in await self._db.read(permits.unopposed, self.session.id)
            if not any(name.startswith(f"{ON_APPROVAL}{each.id}_") for name in tried)
        ]
        return [ToolCall(f"{ON_APPROVAL}{each.id}_{len(self.entries)}", each.tool, each.arguments) for each in due]

    async def flag(self, reason: str) -> None:
        self._asked_for_person = True
        await self._db.write(run_transactions.flag_session, self.token, reason)

    def notice(self, name: str, **values: object) -> str:
        return self._shared.notices.get(name, language_of(self.last_message), **values)

    async def report_outage(self, since: float, outage: Outage) -> None:
        """Say that the answer is waiting for a dependency. If that lasts, the sender and the team are told."""
        if not self._is_forgiven:
            await self._db.write(run_transactions.forgive_run, self.token)
            self._is_forgiven = True
        self._delayed_since = min(self._delayed_since, since)  # A new message begins a new call, but no new wait.
        if self.last_message:
            await self._shared.delays.report(self.last_message, self._delayed_since, outage)

    async def finish(self, answer: Answer | None, *, flag: str | None = None, summarize: bool = False) -> bool:
        """End the run, and send the answer. False if a message has made it stale: read, and answer anew."""
        ending, until = Ending("completed", answer, flag=flag, summarize=summarize), 0.0
        settle = self._manners.settle_seconds
        requests = [each for each in self.messages if each.is_request]
        if answer and requests and settle != 0 and self.session.max_messages and not self.more_waiting:
            until = settling.held_until(requests, settle)
            ending = replace(ending, typing_counts_from=requests[-1].accepted_at)
        while await self._is_quiet_until(until):
            try:
                return await self.end(ending)
            except StillTyping as typing:
                until = typing.until
        return False

    async def end(self, ending: Ending) -> bool:
        await self._close_step()
        ending = replace(self._with_opening_time(ending), trace=tracing.traceparent())
        answers = self.last_message.ref if self.last_message else None
        if status := await self._db.write(
            run_transactions.finish_run, self.token, ending, self.log, answers, self.more_waiting
        ):
            self.has_ended = True
            details = {"run": self.id, "agent": self.session.agent, "status": status, "tool_calls": len(self.calls)}
            seconds = round(time.time() - self._claim.run.started_at, 3)
            log.info("run ended", extra=details | vars(self.log.usage) | {"seconds": seconds})
        return self.has_ended

    async def _is_quiet_until(self, moment: float) -> bool:
        if moment <= time.time():
            return True
        with waiting():
            self._inbox_changed.set()  # What came while a function was at work has not been looked for.
            return bool(await self.cancel_on_message(asyncio.sleep(moment - time.time(), True)))

    def _with_opening_time(self, ending: Ending) -> Ending:
        """A sender who is left waiting for a person hears when there will be one."""
        waits = ending.flag or self._asked_for_person or any(call.status == "waiting" for call in self.calls)
        if not (waits and (opens := self._shared.opening_hours.next_opening(time.time()))):
            return ending
        line = self.notice("closed", opens=f"{opens:%Y-%m-%d %H:%M %Z}")
        if ending.answer:
            return replace(ending, answer=replace(ending.answer, text=f"{ending.answer.text}\n\n{line}".lstrip()))
        return replace(ending, notice=ending.notice and f"{ending.notice}\n\n{line}")

    async def _has_news(self) -> bool:
        inbox = await self._db.read(run_transactions.peek_inbox, self.token)
        return inbox.ready or (inbox.overflow and not self.more_waiting)

    async def _close_step(self) -> None:
        if runner := self._open_step:
            self.entries.append(Entry(await runner.close(), self.id, runner.step))
            self._open_step = None
