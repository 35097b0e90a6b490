"""The routes. All but the script and the page need a visitor's token, which opens only that visitor's conversation."""

import asyncio
import hashlib
import json
import math
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Annotated, Any

import filetype
from fastapi import Header, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from midrun.common.setting_types import revealed
from midrun.intake import web
from midrun.intake.channel import Services, Typing
from midrun.intake.channels.website import embedding, transcript
from midrun.intake.channels.website.channel import WebsiteChannel
from midrun.intake.channels.website.embedding import TEXT_CHARS, Theme
from midrun.intake.channels.website.limits import Allowance
from midrun.intake.channels.website.visitors import BadToken, Visitor, visitor_of
from midrun.intake.composer.posted import Posted
from midrun.intake.composer.words import language_among
from midrun.intake.open_router import OpenRouter
from midrun.memory import outbox, sessions
from midrun.memory.database import Tx
from midrun.memory.outbox import Reply
from midrun.memory.transcripts import Before
from midrun.memory.values import SessionKey

POLL_SECONDS = 25
FORM_BYTES = 100_000
"""Room for the text and the names of files, beside the files."""

Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,19}-[0-9]{1,19}$")]


def chat_router(channels: Mapping[str, WebsiteChannel], services: Services) -> OpenRouter:
    origins = {origin for channel in channels.values() for origin in channel.settings.origins}
    router, chat = OpenRouter(["/widget.js", "/chat"], origins), _Chat(channels, services)
    router.get("/widget.js")(chat.get_script)
    router.get("/chat")(chat.get_page)
    router.post("/chat/messages", status_code=204)(chat.send_message)
    router.get("/chat/messages")(chat.get_messages)
    router.post("/chat/typing", status_code=204)(chat.note_typing)
    router.get("/chat/file")(chat.get_file)
    return router


class _Chat:
    def __init__(self, channels: Mapping[str, WebsiteChannel], services: Services) -> None:
        self._channels = channels
        self._services = services
        self._db = services.store.db

    async def get_script(self, request: Request, theme: Theme | None = None) -> Response:
        compressed = "gzip" in request.headers.get("accept-encoding", "")
        return embedding.script(self._channel(request), _language(request), theme, compressed=compressed)

    async def get_page(self, request: Request, theme: Theme | None = None) -> Response:
        return embedding.page(self._channel(request), _language(request), theme)

    async def send_message(self, request: Request) -> None:
        channel, visitor = self._caller(request)
        megabytes = channel.settings.max_upload_mb
        # Before the body is read, so that a refusal costs nothing.
        if not (length := request.headers.get("content-length", "")).isdecimal():
            raise HTTPException(411, "Send the body's length as Content-Length.")
        if int(length) > megabytes * 1_000_000 + FORM_BYTES:
            raise HTTPException(413, f"A message may have at most {megabytes} MB.")
        _spend(channel.messages, visitor, request, 1 + int(length) // 1_000_000)
        async with self._services.store.new_files() as files:
            posted, attached = await web.read_with_files(request, Posted, files, megabytes)
            if len(posted.typed) > TEXT_CHARS:
                raise HTTPException(422, f"A message may have at most {TEXT_CHARS} characters.")
            arrivals = posted.arrivals(attached, visitor.origin, visitor.title, visitor.context)
            for outcome in await self._services.accept(channel, arrivals):
                web.receipt_of(outcome)

    async def note_typing(self, request: Request) -> None:
        channel, visitor = self._caller(request)
        await self._services.accept(channel, [Typing(visitor.origin)])

    async def get_messages(
        self, request: Request, before: Cursor = None, midrun_seen: Annotated[str, Header()] = ""
    ) -> Response:
        """A page of the conversation, as soon as its `version` is not the one that was seen."""
        key = _session_key(*self._caller(request))
        end = Before(*(min(int(each), 2**62) for each in before.split("-"))) if before else Before()
        deadline, changed = asyncio.get_running_loop().time() + POLL_SECONDS, asyncio.Event()
        with ExitStack() as stack:
            stack.enter_context(self._db.signals.listen("reply", _mailbox(key), lambda _: changed.set()))
            if session := await self._db.read(sessions.find, key):
                stack.enter_context(self._db.signals.listen("session", session.id, lambda _: changed.set()))
            while not self._services.stopping.is_set():
                changed.clear()
                if await request.is_disconnected():  # Or a reply would count as delivered to someone who has left.
                    return Response(status_code=204)
                if (page := await self._collect_page(key, end))["version"] != midrun_seen:
                    return Response(json.dumps(page), media_type="application/json")
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()
                if not changed.is_set():
                    return Response(status_code=204)
        raise HTTPException(503, "The server is stopping.", {"Retry-After": "1"})

    async def get_file(self, request: Request, key: Annotated[str, Query(pattern=r"^[\w.#-]{1,80}$")]) -> Response:
        file = await self._db.read(transcript.find_file, _session_key(*self._caller(request)), key)
        with suppress(FileNotFoundError):
            if file:
                path = await self._services.store.files.path(file.identity)
                sound = await asyncio.to_thread(filetype.guess_mime, path) if file.kind == "voice" else None
                # Safari plays sound only when told its type. Nothing else gets one, so nothing can run as a page.
                media_type = (sound or "").replace("video/", "audio/")
                media_type = media_type if media_type.startswith("audio/") else "application/octet-stream"
                return FileResponse(path, media_type=media_type, filename="file")
        raise HTTPException(404, "There is no such file.")

    async def _collect_page(self, key: SessionKey, end: Before) -> dict[str, Any]:
        """Handing a reply to the browser is its delivery. Until then a person who takes over can withdraw it."""
        while True:
            page, state = await self._db.read(transcript.read, key, end)
            if not any(isinstance(each, Reply) and each.state == "queued" for each in page.entries):
                break
            await self._db.write(_collect, _mailbox(key))
        shown = transcript.record(page) | state
        return shown | {"version": hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:16]}

    def _channel(self, request: Request) -> WebsiteChannel:
        agent = request.query_params.get("agent", "default")
        if channel := self._channels.get(self._services.default_agent if agent == "default" else agent):
            return channel
        raise HTTPException(404, "That agent has no chat. Name one that has, as in ?agent=NAME.")

    def _caller(self, request: Request) -> tuple[WebsiteChannel, Visitor]:
        channel = self._channel(request)
        if not _is_welcome(request, channel.settings.origins):
            raise HTTPException(403, "This site is not in website.origins.")
        try:
            visitor = visitor_of(web.bearer_token(request), revealed(channel.settings.secret), _language(request))
        except BadToken as error:
            raise HTTPException(401, str(error), web.CHALLENGE) from None
        _spend(channel.requests, visitor, request)
        return channel, visitor


def _is_welcome(request: Request, origins: list[str]) -> bool:
    """The chat's own page is. A proxy may have changed the host, so the browser's word about that comes first."""
    origin = request.headers.get("origin")
    if origin is None or origin in origins or "*" in origins or request.headers.get("sec-fetch-site") == "same-origin":
        return True
    return origin.partition("://")[2] == request.headers.get("host")


def _spend(allowance: Allowance, visitor: Visitor, request: Request, amount: int = 1) -> None:
    host = None if visitor.is_signed_in else request.client.host if request.client else ""
    if wait := allowance.spend(visitor.chat, host, amount):
        raise HTTPException(429, "Too many messages. Try again shortly.", {"Retry-After": str(math.ceil(wait))})


def _language(request: Request) -> str:
    return language_among(f"{request.query_params.get('lang', '')},{request.headers.get('accept-language', '')}")


def _session_key(channel: WebsiteChannel, visitor: Visitor) -> SessionKey:
    return SessionKey(channel.agent, "live", channel.name, visitor.chat)


def _mailbox(key: SessionKey) -> str:
    return outbox.mailbox(key.agent, key.mode, key.channel, key.key)


def _collect(tx: Tx, mailbox: str) -> None:
    if oldest := outbox.next_unsent(tx, mailbox):
        outbox.collect(tx, mailbox, oldest.number - 1)
