"""Drives a run with another framework's agent, which stands where the built-in loop has its model.

Nothing of the framework is stored. It goes on after a step of tool calls if nothing else has happened meanwhile, and
otherwise starts again from the run's history.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from midrun.agent.handlers.adapter import Adapter
from midrun.agent.handlers.attempt import Attempt
from midrun.agent.handlers.failures import causes_of, failure_of, model_outage
from midrun.agent.handlers.held_call import HeldCall, tools_for
from midrun.agent.handlers.request import Request
from midrun.agent.loop.briefing import Briefing
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.loop.prompts import MAX_IMAGES, Limits, Prompts
from midrun.agent.models.base import Context, ModelError, Response, UserTurn
from midrun.agent.models.daily_cap import DailyCap
from midrun.agent.models.settings import ModelSettings
from midrun.agent.run import Run
from midrun.agent.tools.base import Tool, Toolbox
from midrun.common.breaker import Breaker
from midrun.common.trouble import OwnFault
from midrun.common.work_clock import refund
from midrun.errors import UserError
from midrun.memory.database import Database
from midrun.memory.values import Entry, Note, Step, ToolCall

GO_ON = "[Go on from here.]"


@dataclass(frozen=True)
class FrameworkAgent:
    adapter: Adapter
    prompts: Prompts
    model: ModelSettings
    """For its price, its retries in test mode and the size of a request."""
    cap: DailyCap | None
    breaker: Breaker
    new_briefing: Callable[[], Briefing]
    max_steps: int
    timeout: float

    async def drive(self, run: Run) -> None:
        bridge = _Bridge(self, run)
        loop = _Loop(
            self.adapter.name,
            bridge,
            toolbox=Toolbox(sources=[bridge]),
            max_steps=self.max_steps,
            timeout=self.timeout,
            test_retries=self.model.retries,
            new_briefing=self.new_briefing,
        )
        try:
            await loop.drive(run)
        finally:
            await bridge.end_attempt()

    async def summarize(self, db: Database, session_id: int) -> None:
        """The agent is given recent history as it is."""


class _Loop(ModelLoop):
    responder: "_Bridge"

    async def approved_calls(self, run: Run) -> list[ToolCall]:
        return await self.responder.approved_calls()


class _Bridge:
    """The loop's responder, and the source of the tools that its last response called."""

    def __init__(self, agent: FrameworkAgent, run: Run) -> None:
        self.name = agent.adapter.name
        self._agent = agent
        self._run = run
        self._request = Request(run)
        self._attempt: Attempt | None = None
        self._held: list[HeldCall] = []
        self._tokens_counted = run.log.usage.total_tokens
        self._goes_on_at: tuple[int, bool] | None = None
        self._left_to_model: set[tuple[str, str]] = set()

    async def tools(self) -> list[Tool]:
        return tools_for(self._held)

    async def respond(self, context: Context) -> Response:
        if cap := self._agent.cap:
            await cap.check()
        try:
            response = await self._agent.breaker.call(self._run.id, partial(self._respond, context))
        except OwnFault as error:
            raise ModelError(f"{error}, though it serves other requests") from None
        if cap:  # With the tokens of nested agents, and of attempts that were cancelled.
            await cap.spend((spent := self._run.log.usage.total_tokens) - self._tokens_counted)
            self._tokens_counted = spent
        return response

    async def approved_calls(self) -> list[ToolCall]:
        """One at a time, since each needs the framework to get as far as its tool."""
        for call in await self._run.approved_calls():
            if (call.name, call.arguments) in self._left_to_model:
                continue
            attempt = await self._begin(partial(self._agent.adapter.make, call=call))
            async with asyncio.timeout(self._agent.timeout):
                self._held = await attempt.next_calls()
            if self._held:
                return [each.call for each in self._held]
            self._left_to_model.add((call.name, call.arguments))
        return []

    async def end_attempt(self) -> None:
        attempt, self._attempt, self._held, self._goes_on_at = self._attempt, None, [], None
        if attempt:
            await attempt.close()

    async def _respond(self, context: Context) -> Response:
        run, began_at = self._run, time.monotonic()
        try:
            attempt = self._resumed() or await self._begin(partial(self._answer, context))
            self._held = await attempt.next_calls()
        except asyncio.CancelledError:
            await self.end_attempt()
            raise
        if self._held:
            self._goes_on_at = (len(run.entries) + 1, run.more_waiting)
            return Response(calls=[each.call for each in self._held])
        try:
            text = self._agent.adapter.text_of(attempt.task.result())
        except UserError as error:
            raise ModelError(f"the adapter is set up wrongly: {error}") from None
        except (Exception, asyncio.CancelledError) as error:
            if outage := model_outage(cause := causes_of(error)[0]):
                refund(time.monotonic() - began_at)
                raise outage from None
            raise failure_of(self.name, cause, run.id) from None
        if not text.strip():
            raise ModelError("the agent's answer was empty")
        answer = attempt.fit_to_send(text)
        return Response(answer) if answer else await self._respond(context)

    def _resumed(self) -> Attempt | None:
        """The attempt in progress, if its own step is all that has happened since."""
        run, goes_on_at, self._goes_on_at = self._run, self._goes_on_at, None
        step = run.entries[-1].value
        if self._attempt and isinstance(step, Step) and goes_on_at == (len(run.entries), run.more_waiting):
            for each in self._held:
                each.release(step)
            return self._attempt
        return None

    async def _begin(self, work: Callable[[Attempt], Coroutine[Any, Any, object]]) -> Attempt:
        agent = self._agent
        await self.end_attempt()
        await self._request.refresh()
        self._attempt = Attempt(agent.adapter, self._request, work, agent.timeout, agent.model.price)
        return self._attempt

    async def _answer(self, context: Context, attempt: Attempt) -> object:
        agent, history = self._agent, context.history
        if isinstance(history[-1].value, Step):  # Not every framework or model can start from a tool's result.
            history = [*history, Entry(history[-1].id, self._run.id, Note(GO_ON))]
        limits = Limits(agent.model.context_tokens, MAX_IMAGES if agent.adapter.vision else 0)
        # The system prompt stays the agent's own, since some models take only one. So what is vouched for, which a
        # sender could imitate anywhere else, is left to the agent's deps or context.
        prompt = await agent.prompts.build(replace(context, history=history, tools=[], verified=""), limits)
        first, *rest = prompt.turns
        assert isinstance(first, UserTurn)
        return await agent.adapter.answer(attempt, [UserTurn([f"[{prompt.system}]", *first.parts]), *rest])
