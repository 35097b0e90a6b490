"""The playground: a channel in `test` mode, where an operator writes as the customer."""

import secrets
import uuid
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, Field

from midrun.intake.channel import Channel, Incoming
from midrun.intake.session_keys import Origin
from midrun.intake.web import TEXT_CHARS, receipt_of
from midrun.memory import outbox, sessions, views
from midrun.memory.database import Tx
from midrun.memory.values import Item, Sender, SessionKey
from midrun.memory.views import Conversation
from midrun.pages.render import render
from midrun.server.access import Operator
from midrun.server.console.inbox import MESSAGES, shown
from midrun.server.site import site_of

CHANNEL = "playground"

Name = Annotated[str, Query(pattern=r"^[0-9a-z]{1,32}$")]

router = APIRouter(prefix="/playground", include_in_schema=False)


class Said(BaseModel):
    text: str = Field("", max_length=TEXT_CHARS)


@router.get("")
async def show_playground(
    request: Request,
    operator: Operator,
    session: Name = "",
    agent: str | None = None,
    part: Literal["thread"] | None = None,
) -> Response:
    site = site_of(request)
    agent = site.agent_named(agent)
    query = urlencode({"agent": agent, "session": session or secrets.token_hex(4)})
    if not session:
        return RedirectResponse(f"{router.prefix}?{query}", 303)
    key = SessionKey(agent, "test", CHANNEL, session)
    conversation = await site.db.read(_conversation, key)
    if conversation and (unsent := [reply for reply in conversation.replies if reply.state == "queued"]):
        # Showing a reply here is its delivery.
        await site.db.write(outbox.collect, unsent[0].mailbox, 0)
        conversation = await site.db.read(_conversation, key)
    values: dict[str, Any] = shown(conversation) if conversation else {"conversation": None}
    values |= {"agent": agent, "agents": list(site.settings.agents), "model": site.settings.model_of(agent)}
    template = "playground_thread.html" if part else "playground.html"
    return HTMLResponse(render(template, operator=operator, query=query, **values))


@router.post("/messages", status_code=204)
async def say(request: Request, session: Name, agent: str | None = None) -> None:
    site = site_of(request)
    channel = Channel(CHANNEL, site.agent_named(agent))
    async with site.posted(request, Said) as (said, file):
        if not (file or said.text.strip()):
            raise HTTPException(422, "Give text, a file, or both.")
        item = Item(
            uuid.uuid4().hex, session, said.text, file, Sender(session, "Customer"), title=f"Playground {session}"
        )
        origin = Origin(session, item.sender, mode="test", session=session)
        receipt_of(*await site.pipeline.accept(channel, [Incoming(origin, item)]))


def _conversation(tx: Tx, key: SessionKey) -> Conversation | None:
    session = sessions.find(tx, key)
    return views.conversation(tx, session.id, MESSAGES) if session else None
