"""Drives a run with a user's async function, calling it again for as long as messages overtake its answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from cachetools import LRUCache

from midrun.agent import run as core
from midrun.agent.handlers.calls import Calls
from midrun.agent.handlers.failures import causes_of, failure_of
from midrun.agent.handlers.request import Request
from midrun.agent.handlers.run import Run
from midrun.agent.loop.budget import Budget
from midrun.agent.run import RunFailed
from midrun.agent.session import run_transactions
from midrun.agent.tools.base import Tool
from midrun.agent.tools.files import store_file
from midrun.agent.tools.function import function_tool
from midrun.errors import AwaitingApproval, Declined, Superseded, UserError
from midrun.memory.database import Database
from midrun.memory.file_store import TooLarge
from midrun.memory.values import Answer, ModelCall
from midrun.tool_decorator import MARK
from midrun.values import Reply

Handler = Callable[[Run], Awaitable[str | Reply | None]]


class FunctionAgent:
    def __init__(self, handler: Handler, max_steps: int, timeout: float) -> None:
        self._handler = handler
        self._name = getattr(handler, "__name__", type(handler).__name__)
        self._max_steps = max_steps
        self._timeout = timeout
        self._tools: LRUCache[Callable[..., Any], Tool] = LRUCache(1000)

    async def drive(self, run: core.Run) -> None:
        run.log.model = self._name
        request, budget, draft = Request(run), Budget(self._max_steps, self._timeout), None
        with budget.clock.running():
            while True:
                if await run.read():
                    budget.renew()
                budget.take_step()
                await request.refresh()
                calls, started_at = Calls(request, budget, self._tool_of), time.time()
                earlier_calls = len(run.calls)
                try:
                    reply = await self._answer(Run(request, calls, draft), calls, run, budget)
                finally:
                    await calls.cancel()
                if reply is None:
                    continue
                if not calls.is_behind:
                    await _withdraw_overtaken(run, earlier_calls)
                    if await _finish(run, reply):
                        return
                draft = reply if reply != Reply() else draft
                run.log.model_calls.append(ModelCall(started_at, time.time(), "discarded"))

    async def summarize(self, db: Database, session_id: int) -> None:
        """A function is given recent history as it is."""

    async def _answer(self, public: Run, calls: Calls, run: core.Run, budget: Budget) -> Reply | None:
        """None if a message has overtaken it."""
        try:
            async with budget.clock.enforced():
                answer: object = await self._handler(public)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            is_late = isinstance(error, TimeoutError) and budget.clock.left <= 0.01
            await calls.finish()
            if is_late:
                raise RunFailed(f"no answer within {self._timeout:g} s", "out_of_budget") from None
            return None if calls.is_behind else self._reply_for(causes_of(error), run)
        await calls.finish()
        if answer is None and calls.waiting:
            return Reply(run.notice("approval_asked"))
        if not isinstance(answer, str | Reply | None):
            raise RunFailed(f"{self._name} must return text, a midrun.Reply or None, not {type(answer).__name__}")
        return answer if isinstance(answer, Reply) else Reply(answer or "")

    def _reply_for(self, causes: list[BaseException], run: core.Run) -> Reply | None:
        for cause in causes:
            if not isinstance(cause, Superseded | AwaitingApproval | Declined):
                raise failure_of(self._name, cause, run.id)
        if any(isinstance(each, Superseded) for each in causes):
            return None
        is_declined = any(isinstance(each, Declined) for each in causes)
        return Reply(run.notice("declined" if is_declined else "approval_asked"))

    def _tool_of(self, function: Callable[..., Any]) -> Tool:
        if not hasattr(function, MARK):
            raise UserError(f"{getattr(function, '__name__', function)!r} is no tool: mark it with @midrun.tool")
        if function not in self._tools:
            self._tools[function] = replace(function_tool(function), keeps_value=True)
        return self._tools[function]


async def _withdraw_overtaken(run: core.Run, earlier_calls: int) -> None:
    """An approval that the function asked for before a correction, and not again after it, is no longer wanted."""
    before, since = (
        {call.approval for call in calls if call.approval}
        for calls in (run.calls[:earlier_calls], run.calls[earlier_calls:])
    )
    if overtaken := before - since:
        await run.store.db.write(run_transactions.withdraw_overtaken, run.token, overtaken)


async def _finish(run: core.Run, reply: Reply) -> bool:
    async with run.store.new_files() as files:  # A stale draft's files go with it.
        try:
            stored = tuple([await store_file(file, files) for file in reply.files])
        except (OSError, TooLarge) as error:
            raise RunFailed(f"a file of the answer cannot be read: {error}") from None
        return await run.finish(Answer(reply.text.strip(), files=stored, buttons=tuple(reply.buttons)))
