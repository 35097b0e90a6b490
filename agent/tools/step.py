"""Carries out one step of tool calls. Reads run in parallel; a call with side effects runs alone, recorded first."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from midrun.agent.crash_loops import Quarantine
from midrun.agent.loop.wording import SKIPPED
from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import NOT_STARTED, OUTCOME_UNKNOWN, Claim, Replaced, unknown_outcome_flag
from midrun.agent.text import cut
from midrun.agent.tools.base import OutcomeUnknown, Tool, Toolbox, ToolFailed
from midrun.agent.tools.open_requests import askers, was_left_unknown
from midrun.common.redaction import redacted
from midrun.common.tasks import uninterrupted
from midrun.common.trouble import Outage
from midrun.memory.database import Database, StoreError
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.values import CallStatus, Sender, Step, ToolCall, Usage

RESULT_CHARS = 20_000

WITHHELD = "Not run: this is a test conversation, where tools with side effects are withheld."
NOT_REPEATED = "Not run: the same call was started before, and its outcome is unknown. A person will check it."
NO_CALLER = (
    "[Several people have written, so the tool was not told who is asking. "
    "If it needs to know, have that person ask again.]"
)

log = logging.getLogger("midrun.tools")


@dataclass(frozen=True)
class StepRules:
    live_tools: bool = False
    """Tools with side effects run in test mode too."""
    secrets: Collection[str] = field(default=(), repr=False)
    quarantine: Quarantine = field(default_factory=Quarantine)


@dataclass(frozen=True)
class _Job:
    call: ToolCall
    tool: Tool
    arguments: dict[str, Any]


class StepRunner:
    def __init__(
        self,
        db: Database,
        claim: Claim,
        step: Step,
        rules: StepRules,
        report_outage: Callable[[float, Outage], Awaitable[None]],
    ) -> None:
        self.db = db
        self.claim = claim
        self.step = step
        self.report_outage = report_outage
        self.held_an_effect = False
        self._rules = rules
        self._entry_id: int | None = None
        self._one_effect = asyncio.Lock()

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        tools = {tool.spec.name: tool for tool in await toolbox.offered()}
        valid = [job for call in calls if (job := self._validated(call, tools))]
        for read_only, group in groupby(valid, key=lambda job: job.tool.read_only):
            if read_only:
                await self._run_reads(list(group))
            else:
                for job in group:
                    await self._run_effect(job)

    async def close(self) -> int:
        """Store the step, whether or not it was cut short, and return its place in history."""
        for call in self.step.calls:
            if call.status == "planned":
                self._settle(call, "skipped", NOT_STARTED)
        return await self._save()

    def _validated(self, call: ToolCall, tools: dict[str, Tool]) -> _Job | None:
        """A call that cannot be made gets its result here."""
        try:
            if call.name not in tools:
                raise ToolFailed(f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}.")
            if (arguments := call.parsed_arguments) is None:
                raise ToolFailed("Invalid arguments: they are not valid JSON, or not a JSON object.")
            tools[call.name].check(arguments)
        except ToolFailed as error:
            self._settle(call, "failed", str(error))
            _log_call(call.name if call.name in tools else "", "failed", "invalid call")
            return None
        return _Job(call, tools[call.name], arguments)

    async def _run_reads(self, jobs: list[_Job]) -> None:
        async def run_read(job: _Job) -> None:
            async with AsyncExitStack() as stack:
                if await self._prepare(job, stack):
                    await self._dispatch(job)

        inbox = await self.db.read(run_transactions.peek_inbox, self.claim.token)
        if inbox.stopped or inbox.ready:
            for job in jobs:
                self._settle(job.call, "skipped", SKIPPED)
            return
        for outcome in await asyncio.gather(*map(run_read, jobs), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _run_effect(self, job: _Job) -> None:
        is_real = self._rules.live_tools or self.claim.session.mode == "live"
        job.call.side_effects = True
        async with self._one_effect, AsyncExitStack() as stack:
            if was_left_unknown(job.call, job.tool, self.claim, self.step):
                self._settle(job.call, "skipped", NOT_REPEATED)
            elif not is_real or await self._prepare(job, stack):
                # Neither a stop nor a shutdown abandons a call with side effects.
                await uninterrupted(self._record_and_dispatch(job, is_real), f"tool-{job.call.name}")

    async def _record_and_dispatch(self, job: _Job, is_real: bool) -> None:
        """The transaction that checks the inbox is the last wait before the call goes out."""
        call, token, run_log = job.call, self.claim.token, self.claim.run.log
        call.status, call.started_at = "started", time.time()
        entry_id = await self.db.write(run_transactions.begin_effect, token, self._entry_id, self.step, run_log)
        if entry_id is None:
            self._settle(call, "skipped", SKIPPED)
            self.held_an_effect = True
            return
        self._entry_id = entry_id
        if is_real:
            await self._dispatch(job)
        else:
            self._settle(call, "withheld", WITHHELD if job.tool.test_result is None else job.tool.test_result)
        await self._save(unknown_outcome_flag(call.name) if job.call.status == "unknown" else None)

    async def _prepare(self, job: _Job, stack: AsyncExitStack) -> bool:
        try:
            async with asyncio.timeout(job.tool.timeout):
                await stack.enter_async_context(job.tool.prepare())
        except (ToolFailed, TimeoutError) as error:
            self._settle(job.call, "failed", str(error) or "The tool was not free in time, and was not run.")
            _log_call(job.call.name, "failed", "unavailable")
            return False
        return True

    async def _dispatch(self, job: _Job) -> None:
        call, tool, scope = job.call, job.tool, _Scope(self, job.call)
        call.started_at, failure = time.time(), None
        try:
            async with asyncio.timeout(tool.timeout):
                self._settle(call, "done", await tool.run(job.arguments, scope))
        except (Replaced, UnknownSession, StoreError):
            raise
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = type(error).__name__
            if tool.read_only or isinstance(error, ToolFailed):
                self._settle(call, "failed", _explained(error))
            else:
                self._settle(call, "unknown", f"{OUTCOME_UNKNOWN} {_explained(error)}")
        if scope.hid_the_sender:
            call.result += f"\n{NO_CALLER}"
        _log_call(call.name, call.status, failure)

    async def _save(self, flag: str | None = None) -> int:
        token, run_log = self.claim.token, self.claim.run.log
        self._entry_id = await self.db.write(
            run_transactions.save_step, token, self._entry_id, self.step, run_log, flag
        )
        return self._entry_id

    def _settle(self, call: ToolCall, status: CallStatus, result: str) -> None:
        call.status, call.ended_at = status, time.time()
        call.result = cut(redacted(result, self._rules.secrets), RESULT_CHARS)


@dataclass
class _Scope:
    runner: StepRunner
    call: ToolCall
    hid_the_sender: bool = False

    @property
    def session(self) -> Session:
        return self.runner.claim.session

    @property
    def sender(self) -> Sender:
        senders = askers(self.runner.claim)
        self.hid_the_sender = len(senders) > 1
        return senders[0] if len(senders) == 1 else Sender()

    @property
    def usage(self) -> Usage:
        return self.runner.claim.run.log.usage

    async def flag(self, reason: str) -> None:
        await self.runner.db.write(run_transactions.flag_session, self.runner.claim.token, reason)

    async def report_outage(self, since: float, outage: Outage) -> None:
        await self.runner.report_outage(since, outage)

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        for call in calls:
            call.parent = self.call.parent or self.call.id
        self.runner.step.calls.extend(calls)
        await self.runner.run_calls(calls, toolbox)


def _explained(error: BaseException) -> str:
    if isinstance(error, ToolFailed | OutcomeUnknown):
        return str(error)
    if isinstance(error, asyncio.CancelledError):
        return "The tool failed: something that it waited for was cancelled."
    if isinstance(error, TimeoutError) and not str(error):
        return "The tool did not answer in time."
    return f"The tool failed: {type(error).__name__}: {error}"


def _log_call(tool: str, status: CallStatus, failure: str | None) -> None:
    """Without the error's text, which can quote the conversation."""
    if failure:
        log.warning("tool failed", extra={"tool": tool, "status": status, "cause": failure})
    else:
        log.debug("tool called", extra={"tool": tool, "status": status})
