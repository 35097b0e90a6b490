"""One tool cycle. Reads run in parallel; a call with side effects runs alone, and is recorded first."""

import asyncio
import json
import time
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from agent import lease
from agent.agents import Agent
from agent.models.base import ModelError, Response
from agent.run import ActiveRun
from agent.text import cut
from agent.tools import OutcomeUnknown, Tool, Toolbox, ToolFailed
from memory.database import StoreError
from memory.sessions import Session, UnknownSession
from memory.values import CallStatus, Sender, Step, ToolCall, Usage

RESULT_CHARS = 20_000

SKIPPED = "Not run: newer messages have arrived. Call it again only once you have seen them, if it is still wanted."
WITHHELD = "Not run: this is a test conversation, where tools with side effects are withheld."
NOT_REPEATED = "Not run: the same call was started before, and its outcome is unknown. A person will check it."


class Cycle:
    def __init__(self, agent: Agent, run: ActiveRun, response: Response) -> None:
        self.run = run
        self.step = Step(response.calls, response.text, response.vendor)
        self._entry_id: int | None = None
        self._one_effect = asyncio.Lock()
        self._toolbox = agent.toolbox
        self._executes_effects = run.session.mode == "live" or agent.live_tools

    async def carry_out(self) -> None:
        await self.run.unless_stopped(self.run_calls(list(self.step.calls), self._toolbox))
        for call in self.step.calls:
            if call.status == "planned":
                _settle(call, "skipped", lease.NOT_STARTED)
        self.run.add_step(await self._save(), self.step)

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        tools = {tool.spec.name: tool for tool in await toolbox.offered()}
        valid = [job for call in calls if (job := _prepare(call, tools))]
        for read_only, group in groupby(valid, key=lambda job: job.tool.read_only):
            if read_only:
                await self._read(list(group))
            else:
                for job in group:
                    await self._to_the_end(job)

    async def _read(self, jobs: list["_Job"]) -> None:
        if await self.run.has_news():
            for job in jobs:
                _settle(job.call, "skipped", SKIPPED)
            return
        for outcome in await asyncio.gather(*map(self._execute, jobs), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _to_the_end(self, job: "_Job") -> None:
        """Neither a stop nor a shutdown abandons a call with side effects."""
        task = asyncio.create_task(self._effect(job), name=f"tool-{job.call.name}")
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.shield(task)
            raise

    async def _effect(self, job: "_Job") -> None:
        call, run = job.call, self.run
        async with self._one_effect:
            call.side_effects = True
            if self._was_left_unknown(call):
                _settle(call, "skipped", NOT_REPEATED)
                return
            call.status, call.started_at = "started", time.time()
            entry_id = await run.db.write(lease.begin_effect, run.lease, self._entry_id, self.step, run.log)
            if entry_id is None:
                _settle(call, "skipped", SKIPPED)
                return
            self._entry_id = entry_id
            if self._executes_effects:
                await self._execute(job)
            else:
                _settle(call, "withheld", WITHHELD if job.tool.test_result is None else job.tool.test_result)
            await self._save(lease.unknown_outcome_flag(call.name) if _is_unknown(call) else None)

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
                _settle(call, "unknown", lease.OUTCOME_UNKNOWN)
        except (lease.Replaced, UnknownSession, StoreError):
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
        run = self.run
        self._entry_id = await run.db.write(lease.save_step, run.lease, self._entry_id, self.step, run.log, flag)
        return self._entry_id

    def _was_left_unknown(self, call: ToolCall) -> bool:
        this_run = [entry.value for entry in self.run.history if entry.id > self.run.history_after]
        earlier = [each for step in [*this_run, self.step] if isinstance(step, Step) for each in step.calls]
        return any(
            _is_unknown(each) and each.name == call.name and _arguments(each) == _arguments(call) for each in earlier
        )


@dataclass(frozen=True)
class _Job:
    call: ToolCall
    tool: Tool
    arguments: dict[str, Any]


@dataclass(frozen=True)
class _Scope:
    cycle: Cycle
    call: ToolCall

    @property
    def session(self) -> Session:
        return self.cycle.run.session

    @property
    def sender(self) -> Sender:
        return self.cycle.run.sender

    @property
    def usage(self) -> Usage:
        return self.cycle.run.log.usage

    async def flag(self, reason: str) -> None:
        await self.cycle.run.db.write(lease.flag, self.cycle.run.lease, reason)

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        for call in calls:
            call.parent = self.call.parent or self.call.id
        self.cycle.step.calls.extend(calls)
        await self.cycle.run_calls(calls, toolbox)


def _prepare(call: ToolCall, tools: dict[str, Tool]) -> _Job | None:
    """A call that cannot be made gets its result here."""
    try:
        if call.name not in tools:
            raise ToolFailed(f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}.")
        job = _Job(call, tools[call.name], _arguments(call))
        job.tool.check(job.arguments)
    except ToolFailed as error:
        _settle(call, "failed", str(error))
        return None
    return job


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ToolFailed(f"Invalid arguments: they are not valid JSON ({error}).") from None
    if not isinstance(arguments, dict):
        raise ToolFailed("Invalid arguments: they must be a JSON object.")
    return arguments


def _is_unknown(call: ToolCall) -> bool:
    return call.status == "unknown"


def _settle(call: ToolCall, status: CallStatus, result: str) -> None:
    call.status, call.result, call.ended_at = status, cut(result, RESULT_CHARS), time.time()
