"""The playground: a channel in `test` mode, where an operator writes as the customer."""

import hashlib
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from midrun.intake import web
from midrun.intake.channel import Channel, Typing
from midrun.intake.composer.bundle import bundle
from midrun.intake.composer.posted import Posted
from midrun.intake.session_keys import Origin
from midrun.memory import inbox, outbox, sessions, transcripts, views
from midrun.memory.database import Tx
from midrun.memory.outbox import Reply
from midrun.memory.values import Sender, SessionKey
from midrun.memory.views import Conversation
from midrun.pages.bubbles import in_brief
from midrun.pages.render import STATIC
from midrun.server.access import Operator, root_of
from midrun.server.console.inbox import MESSAGES, shown
from midrun.server.console.pages import page
from midrun.server.console.suggestions import suggestions
from midrun.server.site import site_of

CHANNEL = "playground"
LISTED = 20

Name = Annotated[str, Query(pattern=r"^[0-9a-z]{1,32}$")]
Before = Annotated[int | None, Query(ge=1, lt=2**62)]

router = APIRouter(prefix="/playground", include_in_schema=False)


@router.get("")
async def show_playground(
    request: Request,
    operator: Operator,
    session: Name = "",
    agent: str | None = None,
    before: Before = None,
    part: Literal["thread"] | None = None,
) -> Response:
    """Without a session, it goes on with the operator's last conversation with that agent."""
    site, root = site_of(request), root_of(request)
    agent = site.agent_named(agent)
    kept, unused = await site.db.read(_conversations_of, operator, agent)

    def link(key: str, path: str = "", **more: object) -> str:
        return f"{root}{router.prefix}{path}?{urlencode({'agent': agent, 'session': key} | more)}"

    if not session:
        return RedirectResponse(link(kept[0]["key"] if kept else unused), 303)
    key = SessionKey(agent, "test", CHANNEL, session)
    conversation = await site.db.read(_conversation, key, before)
    if conversation and (unsent := [reply for reply in conversation.replies if reply.state == "queued"]):
        # Showing a reply here is its delivery.
        await site.db.write(outbox.collect, unsent[0].mailbox, unsent[0].number - 1)
        conversation = await site.db.read(_conversation, key, before)
    values: dict[str, Any] = {"conversation": None, "question": None}
    if conversation:
        values = shown(conversation, root) | {"question": None if before else _open_question(conversation)}
    else:
        values["suggestions"] = suggestions(site.pipeline.runner.agents[agent])
    values |= {"agent": agent, "settings": site.settings, "key": session, "before": before, "link": link}
    return page(request, "playground_thread.html" if part else "playground.html", kept=kept, unused=unused, **values)


@router.get("/script.js")
async def get_script(request: Request) -> Response:
    megabytes = site_of(request).settings.http.max_upload_mb
    words = {"write": "Write as a customer"}
    script = bundle([STATIC / "playground.js"], "en", words, megabytes=megabytes, characters=web.TEXT_CHARS)
    return Response(script, media_type="text/javascript")


@router.post("/messages", status_code=204)
async def say(request: Request, operator: Operator, session: Name, agent: str | None = None) -> None:
    site = site_of(request)
    channel = Channel(CHANNEL, site.agent_named(agent))
    async with site.pipeline.store.new_files() as files:
        posted, attached = await web.read_with_files(request, Posted, files, site.settings.http.max_upload_mb)
        arrivals = posted.arrivals(attached, _origin(session), f"Playground: {operator}", {})
        for outcome in await site.pipeline.accept(channel, arrivals):
            web.receipt_of(outcome)


@router.post("/typing", status_code=204)
async def note_typing(request: Request, session: Name, agent: str | None = None) -> None:
    site = site_of(request)
    await site.pipeline.accept(Channel(CHANNEL, site.agent_named(agent)), [Typing(_origin(session))])


def _origin(session: str) -> Origin:
    return Origin(session, Sender(session, "Customer"), mode="test", session=session)


def _conversations_of(tx: Tx, operator: str, agent: str) -> tuple[list[dict[str, Any]], str]:
    """The latest ones, and the key for the next. That stays the same until it is used, which keeps its draft."""
    prefix = _digest(operator)
    found = transcripts.sessions_under(tx, SessionKey(agent, "test", CHANNEL, prefix))
    unused = prefix + _digest(str(max((each.id for each in found), default=0)))
    kept = [
        {"key": each.key, "at": each.active_at, "text": "".join(map(in_brief, inbox.newest(tx, each.id)))}
        for each in found[:LISTED]
    ]
    return kept, unused


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _conversation(tx: Tx, key: SessionKey, before: int | None) -> Conversation | None:
    session = sessions.find(tx, key)
    return views.conversation(tx, session.id, MESSAGES, before) if session else None


def _open_question(conversation: Conversation) -> Reply | None:
    """The last reply with buttons, unless the customer has written since."""
    written_at = max((each.accepted_at for each in conversation.messages if each.item.role == "customer"), default=0)
    asked = [each for each in conversation.replies if each.body.buttons and each.state != "cancelled"]
    return asked[-1] if asked and asked[-1].created_at >= written_at else None
