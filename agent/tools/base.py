"""What a tool is to the loop, wherever it comes from."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from midrun.agent.models.base import ToolSpec
from midrun.common.trouble import Outage
from midrun.memory.sessions import Session
from midrun.memory.values import ToolCall, Usage
from midrun.tool_decorator import Caller
from midrun.values import File

VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolFailed(Exception):
    """The tool did nothing. The message is the whole result for the model."""


class OutcomeUnknown(Exception):
    """The call went out, and failed. Like any other error, that leaves open whether it took effect."""


class Scope(Protocol):
    """The run that a tool is called from. None of it comes from the model."""

    @property
    def session(self) -> Session: ...

    @property
    def call(self) -> ToolCall: ...

    @property
    def caller(self) -> Caller: ...

    @property
    def files(self) -> Mapping[str, File]:
        """The session's files that the call's arguments name."""

    @property
    def usage(self) -> Usage: ...

    async def flag(self, reason: str) -> None: ...

    async def withdraw(self, tool: str | None) -> int:
        """Take back the calls that wait for approval, of one tool or of all. Returns how many there were."""

    async def report_outage(self, since: float, outage: Outage) -> None: ...

    async def run_calls(self, calls: list[ToolCall], toolbox: "Toolbox") -> None:
        """Carry out another agent's calls under this run's rules."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any], Scope], Awaitable[object]]
    """The model is given text as it is, and anything else as JSON."""
    read_only: bool = False
    timeout: float | None = 60
    test_result: object = None
    check: Callable[[dict[str, Any]], object] = lambda arguments: arguments
    """Returns the arguments as the tool will take them. Raises ToolFailed for those that it would refuse."""
    prepare: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Waits for whatever a call needs, such as a connection, so that `run` starts at once. Raises ToolFailed."""
    double: Callable[[dict[str, Any], Scope], Awaitable[object]] | None = None
    """Runs in its place in test mode."""
    needs_approval: Callable[[dict[str, Any]], bool] | None = None
    keeps_value: bool = False
    """What it returns is stored whole, for a function that may be called again."""

    def canonical(self, arguments: dict[str, Any]) -> str:
        """Equal for calls that are the same to the tool: 1057 is "1057", and a default is one spelled out."""
        with suppress(ToolFailed):
            arguments = to_jsonable_python(self.check(arguments), fallback=str)
        return json.dumps(arguments, sort_keys=True, ensure_ascii=False)


class ToolSource(Protocol):
    """Tools that can come and go, as an MCP server's do."""

    async def tools(self) -> list[Tool]: ...


class Toolbox:
    def __init__(self, tools: Sequence[Tool] = (), sources: Sequence[ToolSource] = ()) -> None:
        self.own = tools
        self._sources = sources

    async def offered(self) -> list[Tool]:
        """In a stable order, so that prompt caches hit. The first tool of a name wins."""
        by_name = {tool.spec.name: tool for tool in self.own}
        for source in self._sources:
            for tool in await source.tools():
                by_name.setdefault(tool.spec.name, tool)
        return list(by_name.values())


def one_text_argument(name: str, description: str, argument: str, about: str) -> ToolSpec:
    properties = {argument: {"type": "string", "description": about}}
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": [argument]})


def text_argument(arguments: dict[str, Any], name: str) -> str:
    if not (value := str(arguments.get(name) or "").strip()):
        raise ToolFailed(f"Invalid arguments: {name} is required.")
    return value
