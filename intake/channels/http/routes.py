"""The routes: messages in, replies out."""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from midrun.agent.session.router import Receipt
from midrun.common.setting_types import revealed
from midrun.intake import web
from midrun.intake.channel import Incoming, Services
from midrun.intake.channels.http.channel import HttpChannel
from midrun.intake.session_keys import Origin
from midrun.intake.web import TEXT_CHARS, Label
from midrun.memory import outbox
from midrun.memory.values import Attachment, Command, Item, Mode, Sender

LONGEST_WAIT = 300

After = Annotated[int, Query(ge=0, lt=2**62, description="The id of the last reply that you have.")]
Wait = Annotated[float, Query(ge=0, description=f"Seconds to wait if there is none yet, up to {LONGEST_WAIT}.")]


class NewMessage(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    session: Label = Field(description="The conversation, by your own name for it.")
    text: str | None = Field(None, max_length=TEXT_CHARS)
    id: Label | None = Field(None, description="Unique in the session. A repeat is accepted once, so retries are safe.")
    sender: Label | None = Field(None, alias="from", description="The author.")
    language: Label | None = Field(None, description="The author's language, such as `ru`.")
    reply_to: Label | None = Field(None, description="The id of the message or reply that this one quotes.")
    edits: Label | None = Field(None, description="The id of the message that this one replaces.")
    command: Command | None = Field(None, description="`stop` ends the run; `new` also starts a fresh context.")
    agent: Label | None = Field(None, description="Needed only where there are several.")
    mode: Mode = "live"


class Accepted(BaseModel):
    delivered: bool = Field(description="A run was active and had room for the message.")
    queued: int = Field(description="How many of the session's messages are unread.")


class Api:
    def __init__(self, channels: Mapping[str, HttpChannel], services: Services) -> None:
        self._channels = channels
        self._services = services
        self._settings = channels[services.default_agent].settings

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/v1", tags=["Messages"], dependencies=[Depends(self._require_token)])
        body = web.body_schema(NewMessage)
        router.post("/messages", status_code=202, response_model=Accepted, openapi_extra=body)(self.send_message)
        router.get("/sessions/{session:path}/replies")(self.get_replies)
        return router

    async def send_message(self, request: Request) -> JSONResponse:
        """Accept a message. Once this has answered 202, the message is stored and will be answered."""
        async with self._services.store.new_files() as files:
            receipt = await self._accept(*await web.read_body(request, NewMessage, files, self._settings.max_upload_mb))
        return JSONResponse({"delivered": receipt.delivered, "queued": receipt.queued}, 202)

    async def _accept(self, message: NewMessage, file: Attachment | None) -> Receipt:
        if not (file or message.command or (message.text or "").strip()):
            raise HTTPException(422, "Give text, a file, or both.")
        sender = Sender(message.sender or "", message.sender or "", message.language)
        item = Item(
            message.id or uuid.uuid4().hex,
            message.session,
            message.text or "",
            file,
            sender,
            command=message.command,
            edits=message.edits,
            reply_to=message.reply_to,
        )
        incoming = Incoming(Origin(message.session, sender, mode=message.mode), item)
        [outcome] = await self._services.accept(self._channel_of(message.agent), [incoming])
        return web.receipt_of(outcome)

    async def get_replies(
        self, session: str, after: After = 0, wait: Wait = 0, agent: str | None = None, mode: Mode = "live"
    ) -> dict[str, list[dict[str, Any]]]:
        """Get a session's replies, oldest first. Each has an `id`, rising from 1, and a `text`."""
        channel, db = self._channel_of(agent), self._services.store.db
        mailbox = outbox.mailbox(channel.agent, mode, channel.name, session)
        is_pushed = mode == "live" and channel.capabilities.pushes
        deadline = asyncio.get_running_loop().time() + min(wait, LONGEST_WAIT)
        with db.signals.watch("reply", mailbox) as arrived:
            while True:
                arrived.clear()
                replies = await (
                    db.read(outbox.after, mailbox, after) if is_pushed else db.write(outbox.collect, mailbox, after)
                )
                if not replies and not self._services.stopping.is_set():
                    with suppress(TimeoutError):
                        async with asyncio.timeout_at(deadline):
                            await arrived.wait()
                if replies or not arrived.is_set():
                    return {"replies": [web.reply_record(reply) for reply in replies]}

    async def _require_token(self, request: Request) -> None:
        web.require_token(request, revealed(self._settings.token) or "")

    def _channel_of(self, agent: str | None) -> HttpChannel:
        return self._channels[web.agent_named(agent, self._channels, self._services.default_agent)]
