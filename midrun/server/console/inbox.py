"""The inbox, with a conversation beside it. With `part`, a page gives only the part that has changed."""

from dataclasses import replace
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from midrun.agent.loop import drafting
from midrun.agent.session import seen
from midrun.memory import details, finding, inbox, listing, notes, operators, outbox, views, visits
from midrun.memory.database import Tx
from midrun.memory.listing import Queue, Selection
from midrun.memory.notes import PrivateNote
from midrun.memory.outbox import Reply
from midrun.memory.sessions import UnknownSession
from midrun.memory.values import Message, Mode
from midrun.memory.views import Conversation
from midrun.pages import rows
from midrun.pages.thread import thread
from midrun.server.access import Operator, root_of
from midrun.server.console.pages import page
from midrun.server.desk.file_routes import ServedFiles
from midrun.server.desk.parameters import LARGEST_ID, WITHOUT_NUL, Number
from midrun.server.desk.reply_window import closed_window
from midrun.server.site import site_of

ROWS = 50
MESSAGES = 50

router = APIRouter(include_in_schema=False)


class View(BaseModel):
    """What a page's URL says. `before` and `found` choose a stretch of the conversation, and those above the list."""

    q: str = Field("", max_length=500, pattern=WITHOUT_NUL)
    queue: Queue = "all"
    mode: Mode = "live"
    channel: str = Field("", max_length=100, pattern=WITHOUT_NUL)
    agent: str = Field("", max_length=100, pattern=WITHOUT_NUL)
    skip: int = Field(0, ge=0, le=10_000_000)
    before: int | None = Field(None, ge=1, lt=LARGEST_ID)
    found: str | None = Field(None, pattern=r"^(message|reply|note)-[0-9]{1,18}$")
    part: Literal["list", "thread"] | None = None

    def link(self, path: str, **changes: object) -> str:
        """To a page that shows the same list."""
        values = self.model_dump(exclude={"before", "found", "part"}, exclude_defaults=True) | changes
        query = urlencode({name: value for name, value in values.items() if value})
        return f"{path}?{query}" if query else path


@router.get("/")
async def show_inbox(request: Request, operator: Operator, view: Annotated[View, Query()]) -> HTMLResponse:
    return await _page(request, operator, view, None)


@router.get("/conversations/{number}")
async def show_conversation(
    request: Request, operator: Operator, number: Number, view: Annotated[View, Query()]
) -> HTMLResponse:
    return await _page(request, operator, view, number)


def shown(conversation: Conversation, root: str = "") -> dict[str, Any]:
    return {"conversation": conversation, "entries": thread(conversation, ServedFiles(root))}


async def _page(request: Request, operator: str, view: View, number: int | None) -> HTMLResponse:
    site = site_of(request)
    values: dict[str, Any] = {"view": view, "number": number, "conversation": None, "settings": site.settings}
    values["channels"] = sorted({*(each.name for each in site.pipeline.channels), view.channel} - {""})
    if view.part != "thread":
        values |= await site.db.read(_list, view, operator) | {"outages": await site.pipeline.health.outages()}
    if view.part != "list" and number:
        values |= await site.db.read(_thread, view, number, operator, root_of(request))
    if conversation := values["conversation"]:
        values["closed_window"] = await closed_window(site, conversation.session)
        values["can_draft"] = drafting.can_draft(site.pipeline.runner.agents.get(conversation.session.agent))
    is_gone = view.part != "list" and number and not conversation
    return page(request, f"{view.part or 'inbox'}.html", 404 if is_gone else 200, **values)


def _list(tx: Tx, view: View, operator: str) -> dict[str, Any]:
    selection = Selection(operator, view.mode, view.channel, view.agent)
    if query := view.q.strip():
        # Both modes, so that what was just said in the playground is found too.
        matches = finding.matching(tx, replace(selection, mode=None), query, ROWS + 1, view.skip)
        found = [rows.found_row(each, query) for each in matches]
    else:
        found = [rows.row(each) for each in listing.listing(tx, selection, view.queue, ROWS + 1, view.skip)]
    counts = {queue: listing.count(tx, selection, queue) for queue in listing.COUNTED}
    return {"rows": found[:ROWS], "has_more": len(found) > ROWS, "page_size": ROWS, "counts": counts}


def _thread(tx: Tx, view: View, number: int, operator: str, root: str) -> dict[str, Any]:
    before, words = view.before, []
    if match := _match(tx, view.found, number):
        moment = match.accepted_at if isinstance(match, Message) else match.created_at
        before = views.page_around(tx, number, moment, MESSAGES)
        words = rows.matched_words(rows.searched_text(match), view.q)
    try:
        conversation = views.conversation(tx, number, MESSAGES, before)
    except UnknownSession:
        return {}
    state = seen.state(tx, conversation.session)
    if before:  # What came later is out of sight.
        state = replace(state, message=before - 1, reply=max((each.id for each in conversation.replies), default=0))
    return shown(conversation, root) | {
        "has_later": before is not None,
        "seen": state,
        "matched_words": words,
        "details": details.of(tx, conversation.session),
        "visitors": visits.present(tx, [number], operator)[number],
        "undelivered": bool(listing.with_undelivered(tx, [number])),
        "colleagues": [each.name for each in operators.members(tx) if each.name != operator],
    }


def _match(tx: Tx, key: str | None, number: int) -> Message | Reply | PrivateNote | None:
    if key is None:
        return None
    kind, _, row_id = key.partition("-")
    table = inbox.table if kind == "message" else outbox.table if kind == "reply" else notes.table
    return table.first(tx, "id = ? AND session_id = ?", int(row_id), number)
