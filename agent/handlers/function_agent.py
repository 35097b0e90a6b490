"""Drives a run with a user's async function, calling it again for as long as messages overtake its answer."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from cachetools import LRUCache

from midrun.agent import run as core
from midrun.agent.handlers.run import Run
from midrun.agent.loop.budget import Budget
from midrun.agent.run import PassedOn, RunFailed, Stopped
from midrun.agent.session.run_transactions import Replaced
from midrun.agent.text import cut
from midrun.agent.tools.base import Tool
from midrun.agent.tools.files import store_file
from midrun.agent.tools.function import function_tool
from midrun.errors import AwaitingApproval, Declined, Superseded, UserError
from midrun.memory.database import Database, StoreError
from midrun.memory.file_store import TooLarge
from midrun.memory.sessions import UnknownSession
from midrun.memory.values import Answer, ModelCall
from midrun.tool_decorator import MARK
from midrun.values import Reply

log = logging.getLogger("midrun.handler")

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
        budget = Budget(self._max_steps, self._timeout)
        public = Run(run, budget, self._tool_of)
        try:
            with budget.clock.running():
                while True:
                    await public._begin_again()
                    budget.take_step()
                    started_at = time.time()
                    if (reply := await self._answer(public, run, budget)) is None:
                        continue
                    if await _finish(run, reply):
                        return
                    public.draft = reply if reply != Reply() else public.draft
                    run.log.model_calls.append(ModelCall(started_at, time.time(), "discarded"))
        finally:
            await public._calls.cancel()

    async def summarize(self, db: Database, session_id: int) -> None:
        """A function is given recent history as it is."""

    async def _answer(self, public: Run, run: core.Run, budget: Budget) -> Reply | None:
        """None if a message has overtaken it."""
        try:
            async with budget.clock.enforced():
                answer: object = await self._handler(public)
        except Exception as error:
            await public._calls.finished()
            return self._reply_for(_first_cause(error), run, budget)
        await public._calls.finished()
        if answer is None and any(call.status == "waiting" for call in run.calls):
            return Reply(run.notice("approval_asked"))
        if not isinstance(answer, str | Reply | None):
            raise RunFailed(f"{self._name} must return text, a midrun.Reply or None, not {type(answer).__name__}")
        return answer if isinstance(answer, Reply) else Reply(answer or "")

    def _reply_for(self, error: Exception, run: core.Run, budget: Budget) -> Reply | None:
        match error:
            case Superseded():
                return None
            case AwaitingApproval():
                return Reply(run.notice("approval_asked"))
            case Declined():
                return Reply(run.notice("declined"))
            case TimeoutError() if budget.clock.left <= 0.01:
                raise RunFailed(f"no answer within {self._timeout:g} s", "out_of_budget")
            case Stopped() | PassedOn() | RunFailed() | Replaced() | UnknownSession() | StoreError():
                raise error
        log.error("the handler failed", exc_info=error, extra={"run": run.id})
        raise RunFailed(f"{self._name} raised {type(error).__name__}: {cut(str(error), 500)}")

    def _tool_of(self, function: Callable[..., Any]) -> Tool:
        if not hasattr(function, MARK):
            raise UserError(f"{getattr(function, '__name__', function)!r} is no tool: mark it with @midrun.tool")
        if function not in self._tools:
            self._tools[function] = replace(function_tool(function), keeps_value=True)
        return self._tools[function]


async def _finish(run: core.Run, reply: Reply) -> bool:
    async with run.store.new_files() as files:  # A stale draft's files go with it.
        try:
            stored = tuple([await store_file(file, files) for file in reply.files])
        except (OSError, TooLarge) as error:
            raise RunFailed(f"a file of the answer cannot be read: {error}") from None
        return await run.finish(Answer(reply.text.strip(), files=stored, buttons=tuple(reply.buttons)))


def _first_cause(error: Exception) -> Exception:
    """A task group wraps what its tasks raise."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
