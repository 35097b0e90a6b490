"""`midrun.Run`: a run as a user's function sees it."""

import json
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints, overload

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from midrun import values
from midrun.agent import run as core
from midrun.agent.handlers import request
from midrun.agent.handlers.calls import Calls
from midrun.agent.handlers.messages import public_message
from midrun.agent.loop.budget import Budget
from midrun.agent.session import run_transactions
from midrun.agent.tools import results
from midrun.agent.tools.base import Tool
from midrun.agent.tools.files import opened, reference
from midrun.agent.tools.step import NOT_REPEATED
from midrun.errors import AwaitingApproval, Declined, Superseded, ToolError, UserError
from midrun.memory.values import Answer, Entry, Message, Step, ToolCall

T = TypeVar("T")


class Run:
    def __init__(self, run: core.Run, budget: Budget, tool_of: Callable[[Callable[..., Any]], Tool]) -> None:
        self.session = run.session.key
        self.channel = run.session.channel
        self.mode = run.session.mode
        self.messages: list[values.Message] = []
        """Those to answer, in order. An edit takes the place of what it corrects, at the end."""
        self.history: list[values.Message] = []
        """What came before them."""
        self.draft: values.Reply | None = None
        """The last answer, if it was not sent because more messages arrived."""
        self._run = run
        self._budget = budget
        self._tool_of = tool_of
        self._calls = Calls(run)
        self._request: list[Entry] = []
        self._public: dict[int, values.Message] = {}
        self._made: Counter[tuple[str, str]] = Counter()
        self._returned: dict[str, object] = {}

    async def read(self) -> list[values.Message]:
        """The messages that have arrived since, waiting out pending ones. They are added to `messages`."""
        await self._calls.finished()
        if await self._run.read():
            self._budget.renew()
        known = {id(each) for each in self.messages}
        await self._refresh()
        return [each for each in self.messages if id(each) not in known]

    @overload
    async def call(self, tool: Callable[..., Awaitable[T]], /, **arguments: Any) -> T: ...
    @overload
    async def call(self, tool: Callable[..., T], /, **arguments: Any) -> T: ...
    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a `@midrun.tool`, and return its value. A side effect that this run has made is not made again.

        Raises Superseded, ToolError, AwaitingApproval or Declined.
        """
        made = self._tool_of(tool)
        given = await self._as_json(made, arguments)
        key = (made.spec.name, made.canonical(json.loads(given)))
        recorded, nth = self._recorded(made, key[1]), self._made[key]
        self._made[key] += 1
        if nth < len(recorded):
            return await self._value_of(recorded[nth], tool)
        call = ToolCall(f"call_{uuid.uuid4().hex[:12]}", made.spec.name, given)
        outcome = await self._calls.make(call, made)
        if call.status in ("done", "withheld"):
            self._returned[call.id] = outcome
            return outcome
        self._made[key] -= 1
        raise _error_for(call) from outcome if isinstance(outcome, BaseException) else None

    async def hand_to_person(self, reason: str) -> None:
        """Flag the conversation for the team. The agent goes on answering until someone takes over."""
        self._run.log.handoff = reason
        await self._run.flag(reason)

    async def withdraw(self, tool: Callable[..., Any] | None = None) -> int:
        """Take back the calls that wait for approval, of one tool or of all. Returns how many there were."""
        name = self._tool_of(tool).spec.name if tool else None
        return await self._run.store.db.write(run_transactions.withdraw_calls, self._run.token, name)

    async def _begin_again(self) -> None:
        await self.read()
        self._made.clear()

    async def _refresh(self) -> None:
        run = self._run
        if request.may_continue(run.entries, run.began_after):
            self._request = await run.store.db.read(
                request.of_run, run.session.id, run.began_after, run.session.context_after
            )
        start = self._request[0].id - 1 if self._request else run.began_after
        latest: dict[str, values.Message] = {}
        self.history = []
        for entry in [*(each for each in run.entries if each.id <= start), *self._entries()]:
            value = entry.value
            is_said = isinstance(value, Message) and not (value.item.decision or value.item.command)
            if not isinstance(value, Message | Answer) or not (
                is_said or (isinstance(value, Answer) and not value.is_silence)
            ):
                continue
            if entry.id not in self._public:
                self._public[entry.id] = await public_message(value, run.store.files)
            if entry.id > start and isinstance(value, Message) and value.is_request:
                latest.pop(value.ref, None)
                latest[value.ref] = self._public[entry.id]
            else:
                self.history.append(self._public[entry.id])
        self.messages[:] = latest.values()

    def _entries(self) -> list[Entry]:
        return [*self._request, *(each for each in self._run.entries if each.id > self._run.began_after)]

    def _recorded(self, tool: Tool, arguments: str) -> list[ToolCall]:
        """The side effects like this one that the request has had, in order."""
        calls = [call for entry in self._entries() if isinstance(entry.value, Step) for call in entry.value.calls]
        made = [each for each in calls if each.side_effects and each.status in ("done", "withheld", "unknown")]
        return [
            each
            for each in made
            if each.name == tool.spec.name and tool.canonical(each.parsed_arguments or {}) == arguments
        ]

    async def _value_of(self, call: ToolCall, function: Callable[..., Any]) -> object:
        """After a restart it is rebuilt from its JSON, as the tool's return type if it names one."""
        if call.status == "unknown":
            raise _error_for(call)
        if call.id in self._returned:
            return self._returned[call.id]
        files = {reference(each.identity): await opened(each, self._run.store.files) for each in call.files}
        value = _with_files(json.loads(call.value or "null"), files)
        with suppress(KeyError, ValidationError, PydanticUserError):
            return TypeAdapter(get_type_hints(function)["return"]).validate_python(value)
        return value

    async def _as_json(self, tool: Tool, arguments: dict[str, Any]) -> str:
        def refuse(value: object) -> None:
            if not isinstance(value, values.File):
                raise UserError(
                    f"{tool.spec.name}: an argument is a {type(value).__name__}, which cannot be stored as JSON"
                )

        to_jsonable_python(arguments, fallback=refuse)
        stored = await results.keep_files(arguments, self._run.store, self._run.token)
        self._run.more_files += stored.values()
        return results.as_json(arguments, stored)


def _with_files(value: Any, files: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _with_files(each, files) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_files(each, files) for each in value]
    return files.get(value, value) if isinstance(value, str) else value


def _error_for(call: ToolCall) -> Exception:
    if call.status == "skipped" and call.result != NOT_REPEATED:
        return Superseded(f"{call.name} was not called, because a message is unread")
    if call.status == "waiting":
        return AwaitingApproval(f"{call.name} waits for a person's approval")
    if call.status == "declined":
        return Declined(f"{call.name} was not approved")
    return ToolError(f"{call.name}: {call.result}")
