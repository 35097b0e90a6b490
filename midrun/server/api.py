"""The HTTP channel: messages in, replies out."""

import asyncio
import uuid
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from agent.router import BacklogFull
from intake.callback import CHANNEL, reply_record
from intake.keys import BadKey, Origin
from memory import outbox
from memory.values import Command, Item, Mode, Sender
from midrun.server.access import require_api_token
from midrun.server.site import Site, site_of
from midrun.server.uploads import body_schema, read_body

TEXT_CHARS = 100_000
LONGEST_WAIT = 300

router = APIRouter(prefix="/v1", dependencies=[Depends(require_api_token)])

Label = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]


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


@router.post("/messages", status_code=202, response_model=Accepted, openapi_extra=body_schema(NewMessage))
async def send_message(request: Request) -> JSONResponse:
    """Accept a message. Once this has answered 202, the message is stored and will be answered."""
    site = site_of(request)
    message, file = await read_body(request, NewMessage)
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
    try:
        origin = Origin(CHANNEL, message.session, sender)
        key = site.pipeline.session_key(agent_named(site, message.agent), message.mode, origin)
        receipt = await site.pipeline.accept(key, item)
    except BadKey as error:
        raise HTTPException(422, str(error)) from None
    except BacklogFull as error:
        raise HTTPException(429, str(error), {"Retry-After": "5"}) from None
    return JSONResponse({"delivered": receipt.delivered, "queued": receipt.queued}, 202)


@router.get("/sessions/{session:path}/replies")
async def get_replies(
    request: Request,
    session: str,
    after: Annotated[int, Query(ge=0, lt=2**62, description="The id of the last reply that you have.")] = 0,
    wait: Annotated[float, Query(ge=0, description=f"Seconds to wait if there is none yet, up to {LONGEST_WAIT}.")] = 0,
    agent: str | None = None,
    mode: Mode = "live",
) -> dict[str, list[dict[str, Any]]]:
    """Get a session's replies, oldest first. Each has an `id`, rising from 1, and a `text`."""
    site = site_of(request)
    mailbox = outbox.mailbox(agent_named(site, agent), mode, CHANNEL, session)
    is_pushed = mode == "live" and site.settings.http.callback_url
    deadline = asyncio.get_running_loop().time() + min(wait, LONGEST_WAIT)
    with site.db.signals.watch("reply", mailbox) as arrived:
        while True:
            arrived.clear()
            replies = await (
                site.db.read(outbox.after, mailbox, after)
                if is_pushed
                else site.db.write(outbox.collect, mailbox, after)
            )
            if not replies and not site.stopping.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await arrived.wait()
            if replies or not arrived.is_set():
                return {"replies": [reply_record(reply) for reply in replies]}


def agent_named(site: Site, name: str | None) -> str:
    if name in (None, "default"):
        return site.settings.default_agent
    if name not in site.settings.agents:
        raise HTTPException(404, f"There is no agent named {name!r}.")
    return name
