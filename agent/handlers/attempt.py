"""One run of a framework's agent, in a task of its own. It stands still at each tool call until that is released."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any, NoReturn

from midrun.agent.handlers.adapter import Adapter
from midrun.agent.handlers.held_call import HeldCall, Instead, Wish, running_call, tools_for
from midrun.agent.handlers.request import Request
from midrun.agent.handlers.run import Run
from midrun.agent.models.settings import Price
from midrun.agent.models.wire_calls import tool_call
from midrun.agent.run import RunFailed
from midrun.agent.tools.step import ON_APPROVAL
from midrun.memory.values import ToolCall, Usage

QUIET_TURNS = 20
"""Turns of the event loop without a further call, after which a model's calls are taken to be all there."""
MADE_BEFORE = (
    "Not run again: the same call was made before, for these messages. Only if the sender wants it done once more, "
    "call it again. Its result was:\n{result}"
)

current_attempt: ContextVar["Attempt | None"] = ContextVar("current_attempt", default=None)


class Attempt:
    def __init__(
        self,
        adapter: Adapter,
        request: Request,
        work: Callable[["Attempt"], Coroutine[Any, Any, object]],
        timeout: float,
        price: Price | None,
    ) -> None:
        self.adapter = adapter
        self.run = Run(request)
        self.loop = asyncio.get_running_loop()
        self.thread = threading.current_thread()
        self._request = request
        self._timeout = timeout
        self._price = price
        self._held: list[HeldCall] = []
        self._queue: list[HeldCall] = []
        self._not_repeated: list[ToolCall] = []
        self._changed = asyncio.Event()
        self._refusal: RunFailed | None = None
        context = copy_context()
        context.run(current_attempt.set, self)
        context.run(running_call.set, None)
        self.task = asyncio.create_task(work(self), name=f"attempt-{request.run.id}", context=context)
        self.task.add_done_callback(lambda _: self._changed.set())

    @property
    def is_in_tool(self) -> bool:
        return running_call.get() is not None

    async def call(self, wish: Wish) -> Any:
        """Returns what the tool did, or an `Instead`. If a message overtakes the call, the attempt is cancelled."""
        if asyncio.get_running_loop() is not self.loop:  # A plain function has run a nested agent in its thread.
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.call(wish), self.loop))
        written = json.dumps(wish.arguments, ensure_ascii=False, default=str)
        call = tool_call(wish.id, wish.name, written, [each.call for each in self._held], {})
        held = HeldCall(wish, call, self.adapter.mark_of(wish.name, wish.function, self._timeout))
        if instead := self._made_before(held):
            return instead
        self._held.append(held)
        if outer := running_call.get():
            await outer.make_inner(held)
        else:
            self._queue.append(held)
            self._changed.set()
        return await held.released

    def count(self, model: str | None, usage: Usage) -> None:
        log = self._request.run.log
        log.usage.add(replace(usage, cost=self._price.of(usage) if self._price else 0))
        if model and not self.is_in_tool:
            log.model = model

    def refuse(self, why: str) -> NoReturn:
        """Fail the run, even if the framework turns the error into a tool's result."""
        self._refusal = RunFailed(why)
        self.loop.call_soon_threadsafe(self._changed.set)
        raise self._refusal

    async def next_calls(self) -> list[HeldCall]:
        """None of them, once the task is done."""
        while not (self._queue or self.task.done() or self._refusal):
            self._changed.clear()
            await self._changed.wait()
        count, quiet = len(self._queue), 0
        while self._queue and quiet < QUIET_TURNS:
            await asyncio.sleep(0)
            count, quiet = len(self._queue), quiet + 1 if count == len(self._queue) else 0
        if self._refusal:
            raise self._refusal
        calls, self._queue = [each for each in self._queue if not each.released.done()], []
        if self.task.done():
            return []
        return calls or await self.next_calls()

    def fit_to_send(self, text: str) -> str | None:
        """An agent can be set to answer with a tool's result. What midrun put in its place is only for a model."""
        if any(text == each.call.result for each in self._held if each.call.status not in ("done", "withheld")):
            return None
        return next(
            (each.result for each in self._not_repeated if text == MADE_BEFORE.format(result=each.result)), text
        )

    async def close(self) -> None:
        self.task.cancel()
        for each in self._held:
            each.released.cancel()
        await asyncio.gather(self.task, return_exceptions=True)

    def _made_before(self, held: HeldCall) -> Instead | None:
        """A model is shown what earlier attempts did, but a nested agent or a graph's own code is not."""
        if held.is_read_only or held.call.id.startswith(ON_APPROVAL):
            return None
        own = [*(each.call for each in self._held), *self._not_repeated]
        for earlier in self._request.effects_like(held.call, tools_for([held])[0]):
            if earlier.status != "unknown" and not any(earlier is each for each in own):
                self._not_repeated.append(earlier)
                return Instead(MADE_BEFORE.format(result=earlier.result))
        return None
