"""A framework's tool call, held until the run's loop makes it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from midrun.agent.loop import message_text
from midrun.agent.loop.wording import SKIPPED
from midrun.agent.models.base import ToolSpec
from midrun.agent.tools import results
from midrun.agent.tools.base import Scope, Tool, Toolbox, ToolFailed
from midrun.agent.tools.files import files_in
from midrun.agent.tools.function import approval_rule, function_tool
from midrun.memory.values import Step, ToolCall
from midrun.tool_decorator import Mark, NothingDone, tool

STOPPED_EARLY = "The agent stopped early, because newer messages have arrived. Read them first."

running_call: ContextVar["HeldCall | None"] = ContextVar("running_call", default=None)
"""Set inside a tool, where any further call is a nested agent's."""


@dataclass(frozen=True)
class Wish:
    """A call as an adapter hands it over."""

    id: str | None
    name: str
    arguments: dict[str, Any]
    """As the model wrote them."""
    invoke: Callable[[], Coroutine[Any, Any, Any]]
    """Runs the tool. Raises NothingDone if it has failed without an effect."""
    function: object = None
    """The user's own, which may be marked with `@midrun.tool`."""
    parsed: Mapping[str, Any] | None = None
    """The arguments as the function gets them, for a rule of approval."""
    needs_approval: bool = False
    """By the framework's own mark."""
    only_consults: bool = False
    """It runs an agent whose tools are held, and does nothing else."""
    timeout: float | None = None
    content_of: Callable[[Any], object] = lambda returned: returned
    """The part of what `invoke` returned that is for the model."""


@dataclass(frozen=True)
class Instead:
    """What the model is told in place of a tool's own result."""

    text: str


@dataclass(eq=False)
class HeldCall:
    wish: Wish
    call: ToolCall
    mark: Mark
    released: asyncio.Future[Any] = field(default_factory=asyncio.Future)

    def __post_init__(self) -> None:
        self._context = copy_context()  # The framework keeps its own state there.
        self._context.run(running_call.set, self)
        self._own_result: tuple[Any, str] | None = None
        self._running: tuple[asyncio.Task[Any], Scope] | None = None
        self._inner: list[asyncio.Task[None]] = []
        self._stopped_early = False

    @property
    def is_read_only(self) -> bool:
        mark, wish = self.mark, self.wish
        return (mark.read_only or wish.only_consults) and not (mark.approve or wish.needs_approval)

    def release(self, step: Step) -> None:
        """The framework gets the tool's own result only if the record says just the same."""
        told, own = message_text.result_of(self.call, step), self._own_result
        if not self.released.done():
            self.released.set_result(own[0] if own and own[1] == told else Instead(told))

    async def run(self, scope: Scope) -> object:
        task = asyncio.create_task(self.wish.invoke(), name=f"tool-{self.call.name}", context=self._context)
        self._running = (task, scope)
        try:
            returned = await task
        except NothingDone as error:
            raise ToolFailed(f"The tool did nothing: {error}") from error
        except asyncio.CancelledError:
            if self._stopped_early and not _is_cancelling():
                raise ToolFailed(STOPPED_EARLY) from None
            raise
        finally:
            self._running = None
            for each in self._inner:
                each.cancel()
            await asyncio.gather(*self._inner, return_exceptions=True)  # A side effect among them runs to its end.
        content = self.wish.content_of(returned)
        if not files_in(content):
            self._own_result = (returned, results.as_text(content, {}))
        return content

    async def make_inner(self, inner: "HeldCall") -> None:
        """A nested agent's call, which belongs to this one's step."""
        if self._running is None:
            raise asyncio.CancelledError  # A thread that has outlived its tool.
        task, scope = self._running
        self._inner.append(making := asyncio.create_task(scope.run_calls([inner.call], Toolbox(tools_for([inner])))))
        await asyncio.shield(making)
        if inner.call.result == SKIPPED and self.is_read_only:
            self._stopped_early = True
            task.cancel()
        inner.release(Step([inner.call]))

    def needs_approval(self) -> bool:
        return self.wish.needs_approval or approval_rule(self.mark.approve, self.wish.parsed or self.wish.arguments)


def tools_for(held: list[HeldCall]) -> list[Tool]:
    by_id = {each.call.id: each for each in held}

    async def run(arguments: dict[str, Any], scope: Scope) -> object:
        return await by_id[scope.call.id].run(scope)

    def needs_approval(name: str, arguments: dict[str, Any]) -> bool:
        same = [each for each in held if (each.call.name, each.call.parsed_arguments) == (name, arguments)]
        return not same or any(each.needs_approval() for each in same)

    return [
        Tool(
            ToolSpec(each.call.name, "", {}),
            run,
            all(other.is_read_only for other in held if other.call.name == each.call.name),
            each.wish.timeout or each.mark.timeout,
            each.mark.test_result,
            _with_plain_numbers,
            double=partial(_run_double, each.mark.double) if each.mark.double else None,
            needs_approval=partial(needs_approval, each.call.name),
        )
        for each in held
    ]


def _with_plain_numbers(arguments: dict[str, Any]) -> object:
    """A model that repeats a call may write 80 for 80.0."""
    return json.loads(json.dumps(arguments), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)


def _run_double(double: Callable[..., Any], arguments: dict[str, Any], scope: Scope) -> Awaitable[object]:
    return function_tool(tool(double)).run(arguments, scope)


def _is_cancelling() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())
