"""One Socket Mode connection.

The library's own client would hide an outage by reconnecting in silence, and let a chat's events overtake each other.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from slack_sdk.socket_mode.response import SocketModeResponse

from midrun.common.trouble import Outage
from midrun.intake.channels.slack.api import Api
from midrun.intake.channels.slack.events import conversation_of
from midrun.intake.payloads import parse_object

HEARTBEAT_SECONDS = 10

Socket = aiohttp.ClientWebSocketResponse
Take = Callable[[dict[str, Any]], Awaitable[None]]


class Refreshed(Exception):
    """Slack has asked for a new connection, as it does every few hours."""


@asynccontextmanager
async def open_socket(api: Api) -> AsyncIterator[Socket]:
    url = await api.socket_url()
    try:
        async with api.session.ws_connect(url, heartbeat=HEARTBEAT_SECONDS, proxy=api.proxy) as socket:
            yield socket
    except (aiohttp.ClientError, TimeoutError) as error:  # Its text would quote the address, which is a secret.
        raise Outage(f"Slack's socket failed ({type(error).__name__})") from None


async def listen(socket: Socket, take: Take) -> None:
    """Acknowledge each payload once `take` has returned. Ends by raising Refreshed, Outage, or what `take` raised."""
    last: dict[str, asyncio.Task[None]] = {}

    async def take_in_turn(frame: dict[str, Any], chat: str, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        await take(frame["payload"])
        if last[chat] is asyncio.current_task():
            del last[chat]
        with suppress(ConnectionError):  # It comes again, and is known as a repeat.
            await socket.send_json(SocketModeResponse(frame["envelope_id"]).to_dict())

    ending: Exception = Outage("Slack's socket was closed")
    try:
        async with asyncio.TaskGroup() as group:
            async for frame in _frames(socket):
                if frame.get("type") == "disconnect":
                    is_off = frame.get("reason") == "link_disabled"
                    ending = (
                        Outage("Socket Mode is switched off for the Slack app", needs_person=True)
                        if is_off
                        else Refreshed()
                    )
                    break
                if "envelope_id" in frame and isinstance(frame.get("payload"), dict):
                    chat = conversation_of(frame["payload"])
                    last[chat] = group.create_task(take_in_turn(frame, chat, last.get(chat)))
    except ExceptionGroup as failures:
        ending = failures.exceptions[0]
    raise ending


async def _frames(socket: Socket) -> AsyncIterator[dict[str, Any]]:
    async for message in socket:
        if message.type is aiohttp.WSMsgType.TEXT:
            try:
                frame = parse_object(message.data)
            except ValueError:
                continue
            yield frame
