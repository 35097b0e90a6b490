"""Carries out one step of tool calls. Reads run in parallel; a call with side effects runs alone, recorded first."""

import asyncio
import time
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from midrun.agent.models.base import ModelError
from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import NOT_STARTED, OUTCOME_UNKNOWN, Claim, Replaced, unknown_outcome_flag
from midrun.agent.text import cut
from midrun.agent.tools.base import OutcomeUnknown, Tool, Toolbox, ToolFailed
from midrun.common.tasks import uninterrupted
from midrun.memory.database import Database, StoreError
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.values import CallStatus, Message, Sender, Step, ToolCall, Usage

RESULT_CHARS = 20_000

SKIPPED = "Not run: newer messages have arrived. Call it again only once you have seen them, if it is still wanted."
WITHHELD = "Not run: this is a test conversation, where tools with side effects are withheld."
NOT_REPEATED = "Not run: the same call was started before, and its outcome is unknown. A person will check it."


class StepRunner:
    def __init__(self, db: Database, claim: Claim, step: Step, executes_effects: bool) -> None:
        self.db = db
        self.claim = claim
        self.step = step
        self._executes_effects = executes_effects
        self._entry_id: int | None = None
        self._one_effect = asyncio.Lock()

    async def close(self) -> int:
        """Store the step, whether or not it was cut short, and return its place in history."""
        for call in self.step.calls:
            if call.status == "planned":
                _settle(call, "skipped", NOT_STARTED)
        return await self._save()

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        tools = {tool.spec.name: tool for tool in await toolbox.offered()}
        valid = [job for call in calls if (job := _prepare(call, tools))]
        for read_only, group in groupby(valid, key=lambda job: job.tool.read_only):
            if read_only:
                await self._read(list(group))
            else:
                for job in group:
                    # Neither a stop nor a shutdown abandons a call with side effects.
                    await uninterrupted(self._effect(job), f"tool-{job.call.name}")

    async def _read(self, jobs: list["_Job"]) -> None:
        inbox = await self.db.read(run_transactions.peek_inbox, self.claim.token)
        if inbox.stopped or inbox.ready:
            for job in jobs:
                _settle(job.call, "skipped", SKIPPED)
            return
        for outcome in await asyncio.gather(*map(self._execute, jobs), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _effect(self, job: "_Job") -> None:
        call, token, log = job.call, self.claim.token, self.claim.run.log
        async with self._one_effect:
            call.side_effects = True
            if self._was_left_unknown(call):
                _settle(call, "skipped", NOT_REPEATED)
                return
            call.status, call.started_at = "started", time.time()
            entry_id = await self.db.write(run_transactions.begin_effect, token, self._entry_id, self.step, log)
            if entry_id is None:
                _settle(call, "skipped", SKIPPED)
                return
            self._entry_id = entry_id
            if self._executes_effects:
                await self._execute(job)
            else:
                _settle(call, "withheld", WITHHELD if job.tool.test_result is None else job.tool.test_result)
            await self._save(unknown_outcome_flag(call.name) if _is_unknown(call) else None)

    async def _execute(self, job: "_Job") -> None:
        call, tool = job.call, job.tool
        call.started_at = time.time()
        try:
            async with asyncio.timeout(tool.timeout):
                _settle(call, "done", await tool.run(job.arguments, _Scope(self, call)))
        except (TimeoutError, OutcomeUnknown) as error:
            if tool.read_only:
                _settle(call, "failed", str(error) or "The tool did not answer in time.")
            else:
                _settle(call, "unknown", OUTCOME_UNKNOWN)
        except (Replaced, UnknownSession, StoreError):
            raise
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            _settle(call, "failed", "The tool failed: something that it waited for was cancelled.")
        except (ToolFailed, ModelError) as error:
            _settle(call, "failed", str(error))
        except Exception as error:
            _settle(call, "failed", f"The tool failed: {type(error).__name__}: {error}")

    async def _save(self, flag: str | None = None) -> int:
        token, log = self.claim.token, self.claim.run.log
        self._entry_id = await self.db.write(run_transactions.save_step, token, self._entry_id, self.step, log, flag)
        return self._entry_id

    def _was_left_unknown(self, call: ToolCall) -> bool:
        this_run = [entry.value for entry in self.claim.history if entry.id > self.claim.run.history_after]
        earlier = [each for step in [*this_run, self.step] if isinstance(step, Step) for each in step.calls]
        return any(
            _is_unknown(each) and (each.name, each.parsed_arguments) == (call.name, call.parsed_arguments)
            for each in earlier
        )


@dataclass(frozen=True)
class _Job:
    call: ToolCall
    tool: Tool
    arguments: dict[str, Any]


@dataclass(frozen=True)
class _Scope:
    runner: StepRunner
    call: ToolCall

    @property
    def session(self) -> Session:
        return self.runner.claim.session

    @property
    def sender(self) -> Sender:
        values = (entry.value for entry in reversed(self.runner.claim.history))
        authors = (each.item.sender for each in values if isinstance(each, Message) and each.item.role == "customer")
        return next(authors, Sender())

    @property
    def usage(self) -> Usage:
        return self.runner.claim.run.log.usage

    async def flag(self, reason: str) -> None:
        await self.runner.db.write(run_transactions.flag_session, self.runner.claim.token, reason)

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        for call in calls:
            call.parent = self.call.parent or self.call.id
        self.runner.step.calls.extend(calls)
        await self.runner.run_calls(calls, toolbox)


def _prepare(call: ToolCall, tools: dict[str, Tool]) -> _Job | None:
    """A call that cannot be made gets its result here."""
    try:
        if call.name not in tools:
            raise ToolFailed(f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}.")
        if (arguments := call.parsed_arguments) is None:
            raise ToolFailed("Invalid arguments: they are not valid JSON, or not a JSON object.")
        job = _Job(call, tools[call.name], arguments)
        job.tool.check(job.arguments)
    except ToolFailed as error:
        _settle(call, "failed", str(error))
        return None
    return job


def _is_unknown(call: ToolCall) -> bool:
    return call.status == "unknown"


def _settle(call: ToolCall, status: CallStatus, result: str) -> None:
    call.status, call.result, call.ended_at = status, cut(result, RESULT_CHARS), time.time()
