"""`midrun.Run`: a run as a user's code sees it."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from midrun import values
from midrun.agent.handlers.calls import Calls
from midrun.agent.handlers.request import Request
from midrun.agent.session import run_transactions
from midrun.errors import UserError

T = TypeVar("T")


class Run:
    def __init__(self, request: Request, calls: Calls | None = None, draft: values.Reply | None = None) -> None:
        """It has no `calls` under an adapter, which reads and calls for its agent."""
        session = request.run.session
        self.session = session.key
        self.channel = session.channel
        self.mode = session.mode
        self.messages = list(request.messages)
        """Those to answer, in order. An edit takes the place of what it corrects, at the end."""
        self.history = list(request.history)
        """What came before them."""
        self.draft = draft
        """The last answer, if it was not sent because more messages arrived."""
        self._request = request
        self._calls = calls
        self._seen = request.messages

    async def read(self) -> list[values.Message]:
        """The messages that have arrived since, waiting out pending ones. They are added to `messages`."""
        await self._own_calls().read()
        seen, self._seen = {id(each) for each in self._seen}, self._request.messages
        self.messages[:], self.history[:] = self._request.messages, self._request.history
        return [each for each in self.messages if id(each) not in seen]

    @overload
    async def call(self, tool: Callable[..., Awaitable[T]], /, **arguments: Any) -> T: ...
    @overload
    async def call(self, tool: Callable[..., T], /, **arguments: Any) -> T: ...
    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a `@midrun.tool`, and return its value. A side effect that this run has made is not made again.

        Raises Superseded, ToolError, AwaitingApproval or Declined.
        """
        return await self._own_calls().make(tool, arguments)

    async def hand_to_person(self, reason: str) -> None:
        """Flag the conversation for the team. The agent goes on answering until someone takes over."""
        if not (isinstance(reason, str) and reason.strip()):
            raise UserError("hand_to_person takes the reason as text")
        self._request.run.log.handoff = reason
        await self._request.run.flag(reason)

    async def withdraw(self, tool: Callable[..., Any] | str | None = None) -> int:
        """Take back the calls that wait for approval, of one tool or of all. Returns how many there were."""
        run, name = self._request.run, tool if isinstance(tool, str | None) else tool.__name__
        if self._calls:
            self._calls.check_is_current()
            self._calls.waiting = {each for each in self._calls.waiting if name not in (None, each)}
        return await run.store.db.write(run_transactions.withdraw_calls, run.token, name)

    def _own_calls(self) -> Calls:
        if self._calls is None:
            raise UserError("run.read and run.call are for a plain function: an adapter does both for its agent")
        return self._calls
