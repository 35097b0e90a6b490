"""What midrun needs of another framework's agent, and the options that all adapters take."""

import inspect
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypedDict, TypeVar

from midrun.agent.handlers.run import Run
from midrun.agent.models.base import AssistantTurn, Image, UserTurn
from midrun.errors import UserError
from midrun.memory.values import ToolCall
from midrun.tool_decorator import MARK, Mark

if TYPE_CHECKING:
    from midrun.agent.handlers.attempt import Attempt

T = TypeVar("T")
Turn = UserTurn | AssistantTurn

log = logging.getLogger("midrun.handler")


class Options(TypedDict, total=False):
    read_only: Collection[str]
    """The tools that change nothing."""
    approve: Collection[str] | Mapping[str, bool | Callable[..., bool]]
    """The tools whose calls wait for a person, or for each a rule of its arguments."""
    test_results: Mapping[str, object]
    """What tools with side effects return in test mode, where they are not run."""
    vision: bool
    """False gives the agent a picture's text in place of the picture."""
    reply: Callable[[Any], str]
    """Makes the answer from an output that is not text."""
    nested: Collection[Any]
    """Agents that its tools run, where a tool's function does not name them itself."""


class Inventory(NamedTuple):
    functions: Mapping[str, object]
    """By the tool's name."""
    is_complete: bool
    """False where further tools appear only in a run, as an MCP server's do."""


class Adapter(ABC):
    def __init__(self, name: str | None, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise UserError(f"an adapter has no option {unknown.pop()}")
        self.name = name or "the agent"
        self.vision = options.get("vision", True)
        self.nested = list(options.get("nested", ()))
        self._read_only = _names(options.get("read_only", ()), "read_only")
        approve = options.get("approve", ())
        self._approve = {
            name: approve[name] if isinstance(approve, Mapping) else True for name in _names(approve, "approve")
        }
        self._test_results = options.get("test_results", {})
        self.reply = options.get("reply")

    async def __call__(self, run: Run) -> NoReturn:
        """It has a handler's type, so that it can stand wherever one does."""
        raise UserError("an adapter is the whole agent: give it to midrun.App, or name it as the handler")

    @abstractmethod
    def hold_tools(self) -> Inventory:
        """Have every tool of the agent go through `Attempt.call` while an attempt is current.

        Raises UserError.
        """

    @abstractmethod
    async def answer(self, attempt: "Attempt", turns: list[Turn]) -> object:
        """Run the agent on a conversation that ends with a user's turn, and return its output."""

    @abstractmethod
    async def make(self, attempt: "Attempt", call: ToolCall) -> None:
        """Have the framework make this call, and ask no model. Does nothing if only a model could get to the tool."""

    def open(self) -> None:
        """Raises UserError. A misspelt name must not leave a tool without its approval."""
        known, is_complete = self.hold_tools()
        for name, function in known.items():
            hints = getattr(function, "__annotations__", {})
            if hasattr(function, MARK) and any(re.search(r"\bCaller\b", str(each)) for each in hints.values()):
                raise UserError(
                    f"{name} takes a midrun.Caller, which here the model would fill in: give it the run instead"
                )
        for name in [*self._approve, *self._test_results, *self._read_only]:
            if is_complete and name not in known:
                problem = f"{self.name} has no tool named {name!r}. It has: {', '.join(sorted(known)) or 'none'}"
                if name in self._approve or name in self._test_results:
                    raise UserError(problem)
                log.warning("read_only: %s", problem)  # It may be one that runs elsewhere, such as in a graph's node.

    def mark_of(self, name: str, function: object, timeout: float) -> Mark:
        """The options go over the function's `@midrun.tool`."""
        mark: Mark = getattr(function, MARK, None) or Mark(timeout=timeout)
        return replace(
            mark,
            read_only=mark.read_only or name in self._read_only,
            approve=self._approve.get(name, mark.approve),
            test_result=self._test_results.get(name, mark.test_result),
        )

    def is_read_only(self, name: str) -> bool:
        return name in self._read_only

    def cannot_hold(self, tool: str) -> str:
        return (
            f"{self.name} runs the tool {tool} where midrun cannot hold it back. "
            "Make it an ordinary tool of the agent, or name it in `read_only` if it changes nothing"
        )

    def text_of(self, output: object) -> str:
        text = self.reply(output) if self.reply else output
        if not isinstance(text, str):
            raise UserError(f"the answer is a {type(text).__name__}: give the adapter a `reply` that makes text of it")
        return text


async def for_run(given: Any, run: Run) -> Any:
    """An option that is a value, or a function of the run."""
    value = given(run) if inspect.isroutine(given) else given
    return await value if inspect.isawaitable(value) else value


def plain_text(turn: UserTurn) -> str | None:
    """None for a turn with pictures. Some servers take a list of parts only where there are any."""
    return None if any(isinstance(each, Image) for each in turn.parts) else "\n\n".join(map(str, turn.parts))


def named_by(function: object, kind: type[T]) -> list[T]:
    """The globals and closure variables of that kind which a function's code uses."""
    function = inspect.unwrap(function) if callable(function) else None
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return []
    used = inspect.getclosurevars(function)
    return [each for each in [*used.nonlocals.values(), *used.globals.values()] if isinstance(each, kind)]


def _names(given: Iterable[str], option: str) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable) or not all(isinstance(each, str) for each in given):
        raise UserError(f"{option} must be a list of tools' names")
    return list(given)
