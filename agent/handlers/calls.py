"""A function's tool calls, as steps of its run."""

import asyncio
from dataclasses import dataclass

from midrun.agent.run import Run
from midrun.agent.tools.base import Tool, Toolbox
from midrun.memory.values import Step, ToolCall


@dataclass(frozen=True)
class _Asked:
    call: ToolCall
    tool: Tool
    outcome: asyncio.Future[object]


class Calls:
    """Calls that are asked for together share a step. Steps run one at a time, in a task of their own, so that a
    caller who gives up leaves none half recorded."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._asked: list[_Asked] = []
        self._worker: asyncio.Task[None] | None = None

    async def make(self, call: ToolCall, tool: Tool) -> object:
        """Fills the call in, and returns what the tool returned or raised."""
        self._asked.append(asked := _Asked(call, tool, asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            await self.finished()
            self._worker = asyncio.create_task(self._work(), name=f"calls-{self._run.id}")
        return await asked.outcome

    async def finished(self) -> None:
        """Wait until no call is in progress. Raises what kept a step from being stored, even if a function hid it."""
        if self._worker:
            await asyncio.shield(self._worker)

    async def cancel(self) -> None:
        """A call with side effects still runs to its end."""
        if self._worker:
            self._worker.cancel()
            await asyncio.gather(self._worker, return_exceptions=True)

    async def _work(self) -> None:
        while self._asked:
            batch, self._asked = [each for each in self._asked if not each.outcome.done()], []
            if not batch:
                return
            step, toolbox = Step([each.call for each in batch]), Toolbox([each.tool for each in batch])
            try:
                outcomes = await self._run.call_tools(step, toolbox)
            except BaseException as error:
                for each in [*batch, *self._asked]:
                    if not each.outcome.done():
                        each.outcome.set_exception(error) if isinstance(error, Exception) else each.outcome.cancel()
                raise
            for each in batch:
                if not each.outcome.done():
                    each.outcome.set_result(outcomes.get(each.call.id))
