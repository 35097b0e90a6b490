"""An MCP server as a source of tools. The connection is kept open, and made anew when it dies."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import mcp
from jsonschema.validators import validator_for
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND, ToolListChangedNotification
from referencing import Registry

from midrun.agent.models.base import ToolSpec
from midrun.agent.text import tool_name
from midrun.agent.tools.base import OutcomeUnknown, Scope, Tool, ToolFailed
from midrun.agent.tools.mcp_results import result_files, result_text
from midrun.common.proxies import proxy_exceptions
from midrun.values import Reply

CALLER_KEY = "midrun/caller"
CONNECT_SECONDS = 20
RETRY_SECONDS = 10
RELIST_SECONDS, LIST_SECONDS = 10, 2

log = logging.getLogger("midrun.mcp")


@dataclass(frozen=True)
class McpOptions:
    name: str
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    offer: Sequence[str] | None = None
    read_only: Mapping[str, bool] = field(default_factory=dict)
    timeout: float = 60
    approve: Sequence[str] = ()


class McpServer:
    def __init__(self, options: McpOptions) -> None:
        self.options = options
        self.problem: str | None = None
        self.names: list[str] = []
        """Every tool that the server has, offered or not."""
        self._tools: list[Tool] = []
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._hang_up = asyncio.Event()
        self._tried_at = self._listed_at = 0.0

    async def tools(self) -> list[Tool]:
        """The tools last seen, even while the server is down: a call then says so, and the prompt stays stable.

        Only the first connection is waited for.
        """
        if not self.names and self.problem is None:
            await self._connected()
        elif self.problem and time.monotonic() - self._tried_at > RETRY_SECONDS:
            self._connect()
        elif self._client and time.monotonic() - self._listed_at > RELIST_SECONDS:
            with suppress(TimeoutError):  # Not every server announces a change.
                async with asyncio.timeout(LIST_SECONDS):
                    await self._list_again(self._client)
        return self._tools

    async def close(self) -> None:
        self._hang_up.set()
        if self._holder:
            if not self._settled.is_set():
                self._holder.cancel()
            await asyncio.wait([self._holder])

    def _connect(self) -> None:
        if self._holder is None or self._holder.done():
            self._tried_at = time.monotonic()
            self._settled.clear()
            self._hang_up.clear()
            self._holder = asyncio.create_task(self._hold(), name=f"mcp-{self.options.name}")

    async def _connected(self) -> mcp.Client | None:
        if self._holder and self._hang_up.is_set():
            await asyncio.wait([self._holder])
        self._connect()
        await self._settled.wait()
        return self._client

    async def _hold(self) -> None:
        """The SDK's connections must be opened and closed by one task."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS) as deadline, AsyncExitStack() as stack:
                client = await stack.enter_async_context(
                    mcp.Client(await self._target(stack), message_handler=self._on_message)
                )
                await self._list(client)
                deadline.reschedule(None)
                self._client, self.problem = client, None
                self._settled.set()
                await self._hang_up.wait()
        except Exception as error:
            self.problem = _cause(error)
            log.warning("MCP server %s is unavailable: %s", self.options.name, self.problem)
        finally:
            self._client = None
            self._settled.set()

    async def _target(self, stack: AsyncExitStack) -> Any:
        options = self.options
        if options.command:
            return mcp.StdioServerParameters(
                command=options.command, args=list(options.args), env=dict(options.env), cwd=options.folder
            )
        timeout = httpx2.Timeout(CONNECT_SECONDS, read=None)
        http = httpx2.AsyncClient(headers=options.headers, timeout=timeout, mounts=proxy_exceptions(options.url or ""))
        await stack.enter_async_context(http)
        return streamable_http_client(options.url or "", http_client=http, keep_open_on_network_error=True)

    async def _list(self, client: mcp.Client) -> None:
        self._listed_at = time.monotonic()
        page = await client.list_tools(cache_mode="bypass")
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor, cache_mode="bypass")
            listed += page.tools
        self.names = [each.name for each in listed]
        offer = self.options.offer
        self._tools = [self._as_tool(each) for each in listed if offer is None or each.name in offer]

    def _as_tool(self, listed: mcp.Tool) -> Tool:
        hinted = bool(listed.annotations and listed.annotations.read_only_hint)
        spec = ToolSpec(tool_name(listed.name), listed.description or "", listed.input_schema)
        read_only = self.options.read_only.get(listed.name, hinted)
        tool = Tool(spec, partial(self._call, listed.name), read_only, self.options.timeout, prepare=self._alive)
        # A name that the server lacks may be a slip for any of its tools, which must not run without approval.
        if listed.name in self.options.approve or not (read_only or set(self.options.approve) <= set(self.names)):
            tool = replace(tool, read_only=False, needs_approval=lambda _: True)
        return tool if tool.read_only else replace(tool, check=partial(_checked, listed.input_schema))

    async def _call(self, name: str, arguments: dict[str, Any], scope: Scope) -> Reply:
        if self._client is None:
            raise self._unavailable()
        try:
            meta: Any = {CALLER_KEY: asdict(scope.caller)}
            result = await self._client.call_tool(name, arguments, meta=meta)
        except (ConnectionClosedError, SessionNotFoundError):
            self._hang_up.set()
            raise OutcomeUnknown(f"The tool server {self.options.name} went away during the call.") from None
        except MCPError as error:
            was_refused = error.error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)
            raise (ToolFailed if was_refused else OutcomeUnknown)(f"The tool failed: {error.error.message}") from None
        finally:
            self._listed_at = 0  # A call can change the list.
        if result.is_error:  # Servers report any exception so, a timeout in mid-payment included.
            raise OutcomeUnknown(f"The tool failed: {result_text(result)}")
        return Reply(result_text(result), result_files(result))

    @asynccontextmanager
    async def _alive(self) -> AsyncIterator[None]:
        """Try the connection first: a call lost to a server that was already dead would count as possibly made."""
        for _ in range(2):
            if (client := await self._connected()) and await self._list_again(client):
                yield
                return
        raise self._unavailable()

    async def _list_again(self, client: mcp.Client) -> bool:
        try:
            await self._list(client)
        except MCPError:
            self._hang_up.set()
            return False
        return True

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._listed_at = 0

    def _unavailable(self) -> ToolFailed:
        return ToolFailed(
            f"The tool server {self.options.name} is unavailable: {self.problem or 'it does not answer'}."
        )


def _checked(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A server reports wrong arguments as it does any failure, which would leave the call's outcome unknown."""
    try:
        # An empty registry, so that a reference in the schema is never fetched.
        error = next(validator_for(schema)(schema, registry=Registry()).iter_errors(arguments), None)
    except Exception:  # With a schema that cannot be applied, the server is the judge.
        return arguments
    if error:
        raise ToolFailed(f"Invalid arguments. {error.json_path}: {error.message}")
    return arguments


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"no answer within {CONNECT_SECONDS} s"
    if isinstance(error, OSError):
        return f"it cannot be started ({error.strerror})"
    # Other errors can quote the URL, and a URL can hold a key.
    return "the connection failed or was closed" if isinstance(error, MCPError) else type(error).__name__
