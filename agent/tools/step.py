"""Carries out one step of tool calls. Reads run in parallel; a call with side effects runs alone, recorded first."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from midrun.agent.crash_loops import Quarantine
from midrun.agent.loop.wording import SKIPPED
from midrun.agent.session import run_transactions
from midrun.agent.session.permits import Wanted
from midrun.agent.session.run_transactions import (
    AWAITS_APPROVAL,
    NOT_STARTED,
    OUTCOME_UNKNOWN,
    Claim,
    Replaced,
    unknown_outcome_flag,
)
from midrun.agent.text import cut
from midrun.agent.tools import results
from midrun.agent.tools.base import OutcomeUnknown, Scope, Tool, Toolbox, ToolFailed
from midrun.agent.tools.files import REFERENCE, by_reference, opened, reference
from midrun.agent.tools.open_requests import decisions, same_calls
from midrun.agent.tools.scope import CallScope
from midrun.common import tracing
from midrun.common.events import EventLog
from midrun.common.redaction import redacted
from midrun.common.tasks import uninterrupted
from midrun.common.trouble import Outage
from midrun.memory.database import StoreError
from midrun.memory.sessions import UnknownSession
from midrun.memory.store import Store
from midrun.memory.values import CallStatus, Message, Step, ToolCall

RESULT_CHARS = 20_000

WITHHELD = "Not run: this is a test conversation, where tools with side effects are withheld."
NOT_REPEATED = "Not run: the same call was started before, and its outcome is unknown. A person will check it."
MADE_ALREADY = "Not run again: this call was made when it was approved, and its result is above."
DECLINED = "Not run: it was not approved. Tell the sender so."
ON_APPROVAL = "approved_"
"""How the ids begin of calls that midrun itself makes once they are approved."""
NO_CALLER = (
    "[Several people have written, so the tool was not told who is asking. "
    "If it needs to know, have that person ask again.]"
)

log = EventLog("midrun.tools")


@dataclass(frozen=True)
class StepRules:
    approval_seconds: float
    live_tools: bool = False
    """Tools with side effects run in test mode too."""
    secrets: Collection[str] = field(default=(), repr=False)
    quarantine: Quarantine = field(default_factory=Quarantine)


@dataclass
class CallJob:
    call: ToolCall
    tool: Tool
    arguments: dict[str, Any]
    scope: CallScope


class StepRunner:
    def __init__(
        self,
        store: Store,
        claim: Claim,
        step: Step,
        rules: StepRules,
        report_outage: Callable[[float, Outage], Awaitable[None]],
    ) -> None:
        self.step = step
        self.held_an_effect = False
        self.raised_flag = False
        self.outcomes: dict[str, object] = {}
        """What each call returned or raised, by its id."""
        self.db = store.db
        self.claim = claim
        self.report_outage = report_outage
        self._store = store
        self._rules = rules
        self._entry_id: int | None = None

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox, one_effect: asyncio.Lock | None = None) -> None:
        one_effect = one_effect or asyncio.Lock()
        tools = {tool.spec.name: tool for tool in await toolbox.offered()}
        valid = [job for call in calls if (job := self._validated(call, tools, one_effect))]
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

    def _validated(self, call: ToolCall, tools: dict[str, Tool], one_effect: asyncio.Lock) -> CallJob | None:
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
        return CallJob(call, tools[call.name], arguments, CallScope(self, call, one_effect))

    async def _run_reads(self, jobs: list[CallJob]) -> None:
        async def run_read(job: CallJob) -> None:
            async with AsyncExitStack() as stack:
                if await self._prepare(job, stack):
                    await self._dispatch(job, job.tool.run, "done")

        inbox = await self.db.read(run_transactions.peek_inbox, self.claim.token)
        if inbox.stopped or inbox.ready:
            for job in jobs:
                self._settle(job.call, "skipped", SKIPPED)
            return
        for outcome in await asyncio.gather(*map(run_read, jobs), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _run_effect(self, job: CallJob) -> None:
        call, tool = job.call, job.tool
        is_real = self._rules.live_tools or self.claim.session.mode == "live"
        call.side_effects = True
        needs_approval = bool(tool.needs_approval and tool.needs_approval(job.arguments))
        async with job.scope.one_effect, AsyncExitStack() as stack:
            if refusal := self._refusal(job, needs_approval):
                self._settle(call, *refusal)
            elif not (is_real or tool.double) or await self._prepare(job, stack):
                # Neither a stop nor a shutdown abandons a call with side effects.
                await uninterrupted(self._record_and_dispatch(job, is_real, needs_approval), f"tool-{call.name}")

    def _refusal(self, job: CallJob, needs_approval: bool) -> tuple[CallStatus, str] | None:
        earlier = same_calls(job.call, job.tool, self.claim, self.step)
        if any(each.status == "unknown" for each in earlier):
            return "skipped", NOT_REPEATED
        if not needs_approval:
            return None
        if any(each.status == "done" and each.id.startswith(ON_APPROVAL) for each in earlier):
            return "failed", MADE_ALREADY
        asked = (job.call.name, job.tool.canonical(job.arguments))
        if any((each.tool, each.arguments) == asked and each.verdict != "approved" for each in decisions(self.claim)):
            return "declined", DECLINED
        return None

    async def _record_and_dispatch(self, job: CallJob, is_real: bool, needs_approval: bool) -> None:
        """The transaction that checks the inbox is the last wait before the call goes out."""
        call, tool, claim = job.call, job.tool, self.claim
        wanted = None
        if needs_approval and claim.session.mode == "live":
            last_read = max((each.value.id for each in claim.history if isinstance(each.value, Message)), default=0)
            arguments, seconds = tool.canonical(job.arguments), self._rules.approval_seconds
            wanted = Wanted(call.name, arguments, job.scope.asker, last_read, seconds)
        call.status, call.started_at = "started", time.time()
        begun = await self.db.write(
            run_transactions.begin_effect, claim.token, self._entry_id, self.step, claim.run.log, call, wanted
        )
        if begun is None:
            self._settle(call, "skipped", SKIPPED)
            self.held_an_effect = True
            return
        self._entry_id, job.scope.approval = begun
        if needs_approval and not (job.scope.approval and job.scope.approval.state == "approved"):
            self._settle(call, "waiting", AWAITS_APPROVAL)
            _log_call(call.name, "waiting", None)
        elif is_real:
            await self._dispatch(job, tool.run, "done")
        elif tool.double:
            await self._dispatch(job, tool.double, "withheld")
        elif tool.test_result is None:
            self._settle(call, "withheld", WITHHELD)
        else:
            await self._take_result(job, "withheld", tool.test_result)
        await self._save(unknown_outcome_flag(call.name) if job.call.status == "unknown" else None)

    async def _prepare(self, job: CallJob, stack: AsyncExitStack) -> bool:
        if named := REFERENCE.findall(job.call.arguments):
            known = by_reference([*(entry.value for entry in self.claim.history), self.step])
            known |= {reference(each.identity): each for each in self.claim.more_files}
            job.scope.files = {each: await opened(known[each], self._store.files) for each in named if each in known}
        try:
            async with asyncio.timeout(job.tool.timeout):
                await stack.enter_async_context(job.tool.prepare())
        except (ToolFailed, TimeoutError) as error:
            self._settle(job.call, "failed", str(error) or "The tool was not free in time, and was not run.")
            _log_call(job.call.name, "failed", "unavailable")
            return False
        return True

    async def _dispatch(
        self, job: CallJob, run: Callable[[dict[str, Any], Scope], Awaitable[object]], success: CallStatus
    ) -> None:
        call, tool = job.call, job.tool
        call.started_at, failure = time.time(), None
        about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
        with tracing.span(f"execute_tool {call.name}", about | {"gen_ai.tool.type": "function"}) as span:
            try:
                async with asyncio.timeout(tool.timeout):
                    returned = await run(job.arguments, job.scope)
                await self._take_result(job, success, returned)
            except (Replaced, UnknownSession, StoreError):
                raise
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                    raise
                self.outcomes[call.id] = error
                tracing.record_error(span, failure := type(error).__name__)
                if tool.read_only or isinstance(error, ToolFailed):
                    self._settle(call, "failed", _explained(error))
                else:
                    self._settle(call, "unknown", f"{OUTCOME_UNKNOWN} {_explained(error)}")
            tracing.record_content(span, "gen_ai.tool.call.arguments", lambda: call.arguments)
            tracing.record_content(span, "gen_ai.tool.call.result", lambda: call.result)
        if job.scope.hid_the_sender:
            call.result += f"\n{NO_CALLER}"
        _log_call(call.name, call.status, failure)

    async def _take_result(self, job: CallJob, status: CallStatus, returned: object) -> None:
        stored = await results.keep_files(returned, self._store, self.claim.token)
        job.call.files, self.outcomes[job.call.id] = tuple(stored.values()), returned
        if job.tool.keeps_value and job.call.side_effects:
            job.call.value = results.as_json(returned, stored)
        self._settle(job.call, status, results.as_text(returned, stored))

    async def _save(self, flag: str | None = None) -> int:
        token, run_log = self.claim.token, self.claim.run.log
        self._entry_id = await self.db.write(
            run_transactions.save_step, token, self._entry_id, self.step, run_log, flag
        )
        return self._entry_id

    def _settle(self, call: ToolCall, status: CallStatus, result: str) -> None:
        call.status, call.ended_at = status, time.time()
        call.result = cut(redacted(result, self._rules.secrets), RESULT_CHARS)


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
