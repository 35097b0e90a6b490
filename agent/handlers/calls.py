"""What one call of a user's function reads and does.

Reads and steps run one at a time, in tasks of their own, so that a caller who gives up leaves none half done.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from midrun.agent.handlers.json_values import rebuilt_result, stored_arguments
from midrun.agent.handlers.request import Request
from midrun.agent.loop.budget import Budget
from midrun.agent.tools.base import Tool, Toolbox
from midrun.agent.tools.step import NOT_REPEATED
from midrun.errors import AwaitingApproval, Declined, Superseded, ToolError
from midrun.memory.values import Step, ToolCall


@dataclass(eq=False)
class _Asked:
    call: ToolCall
    """Once it is matched with a recorded call, that one."""
    tool: Tool
    outcome: object = None
    given_up: bool = False


class Calls:
    def __init__(self, request: Request, budget: Budget, tool_of: Callable[[Callable[..., Any]], Tool]) -> None:
        self.is_behind = False
        """There are messages that the function has not seen, so it may neither act nor answer."""
        self.waiting: set[str] = set()
        """The tools whose calls it has left waiting for approval."""
        self._request = request
        self._run = request.run
        self._budget = budget
        self._tool_of = tool_of
        self._queue: list[_Asked] = []
        self._settled: list[_Asked] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._one_at_a_time = asyncio.Lock()
        self._is_over = False

    async def read(self) -> None:
        await self._in_turn(self._read)
        self.is_behind = False

    async def make(self, function: Callable[..., Any], arguments: dict[str, Any]) -> object:
        """Raises Superseded, ToolError, AwaitingApproval or Declined."""
        tool = self._tool_of(function)
        self.check_is_current()
        given = await stored_arguments(self._run, tool.spec.name, arguments)
        self.check_is_current()  # Storing its files can take long.
        self._queue.append(asked := _Asked(ToolCall(f"call_{uuid.uuid4().hex[:12]}", tool.spec.name, given), tool))
        try:
            await self._in_turn(self._make_queued)
        except asyncio.CancelledError:
            asked.given_up = True  # So its result goes to the next such call, which is this one tried again.
            raise
        call = asked.call
        if call.status not in ("done", "withheld"):
            raise _error_for(call) from asked.outcome if isinstance(asked.outcome, BaseException) else None
        if not call.side_effects:
            return asked.outcome
        if call.id not in self._request.returned:
            self._request.returned[call.id] = await rebuilt_result(self._run, call, function)
        return self._request.returned[call.id]

    def check_is_current(self) -> None:
        """A task that the function left running knows nothing of later messages."""
        if self._is_over:
            raise Superseded("the call of the function that this run was given to has ended")

    async def finish(self) -> None:
        """Wait for what is in progress. Raises what ended the run, such as a stop, even if the function hid it."""
        self._is_over = True
        for task in self._tasks:
            await asyncio.shield(task)

    async def cancel(self) -> None:
        """A call with side effects still runs to its end."""
        self._is_over = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _in_turn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def alone() -> None:
            async with self._one_at_a_time:
                if failure := next(filter(None, (each.exception() for each in self._tasks if each.done())), None):
                    raise failure
                await work()

        self.check_is_current()
        self._tasks = [each for each in self._tasks if not each.done() or each.exception()]
        self._tasks.append(task := asyncio.create_task(alone(), name=f"calls-{self._run.id}"))
        await asyncio.shield(task)

    async def _read(self) -> None:
        if await self._run.read():
            self.is_behind = True  # Until it is handed them: it may have given up waiting.
            self._budget.renew()
            await self._request.refresh()

    async def _make_queued(self) -> None:
        while self._queue:
            if batch := [each for each in self._next_batch() if not (each.given_up or self._settle_from_record(each))]:
                await self._make_step(batch)

    def _next_batch(self) -> list[_Asked]:
        """Calls that were asked for together. A step knows its tools by name, so a namesake begins the next one."""
        tools: dict[str, Tool] = {}
        batch = []
        while self._queue and tools.setdefault(self._queue[0].call.name, self._queue[0].tool) is self._queue[0].tool:
            batch.append(self._queue.pop(0))
        return batch

    def _settle_from_record(self, asked: _Asked) -> bool:
        if asked.tool.read_only:
            return False
        taken = {each.call.id for each in self._settled if not each.given_up and each.call.status != "unknown"}
        recorded = self._request.effects_like(asked.call, asked.tool)
        if earlier := next((each for each in recorded if each.id not in taken), None):
            asked.call = earlier
            self._settled.append(asked)
        elif self.is_behind:
            asked.call.status = "skipped"
        elif self._request.was_declined_before(asked.call, asked.tool):
            asked.call.status = "declined"
        return asked.call.status != "planned"

    async def _make_step(self, batch: list[_Asked]) -> None:
        step, toolbox = Step([each.call for each in batch]), Toolbox([each.tool for each in batch])
        outcomes = await self._run.call_tools(step, toolbox)
        for asked in batch:
            call, asked.outcome = asked.call, outcomes.get(asked.call.id)
            self.is_behind |= _is_superseded(call)
            if call.status == "waiting":
                self.waiting.add(call.name)
            elif call.side_effects:
                self._request.returned[call.id] = asked.outcome
                self._settled.append(asked)


def _is_superseded(call: ToolCall) -> bool:
    return call.status == "skipped" and call.result != NOT_REPEATED


def _error_for(call: ToolCall) -> Exception:
    if _is_superseded(call):
        return Superseded(f"{call.name} was not called, because a message is unread")
    if call.status == "waiting":
        return AwaitingApproval(f"{call.name} waits for a person's approval")
    if call.status == "declined":
        return Declined(f"{call.name} was not approved")
    return ToolError(f"{call.name}: {call.result}")
