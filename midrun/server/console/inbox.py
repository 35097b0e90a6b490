"""The inbox, with a conversation beside it. With `part`, a page gives only the part that has changed."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from midrun.memory import views
from midrun.memory.database import Tx
from midrun.memory.sessions import UnknownSession
from midrun.memory.values import Mode
from midrun.memory.views import Conversation
from midrun.pages.bubbles import thread
from midrun.pages.render import render
from midrun.pages.rows import row
from midrun.server.access import Operator
from midrun.server.desk.file_routes import ServedFiles
from midrun.server.desk.routes import LARGEST_ID, WITHOUT_NUL, Number
from midrun.server.site import Site, site_of

ROWS = 50
MESSAGES = 50

router = APIRouter(include_in_schema=False)


class View(BaseModel):
    """What a page's URL says. The first three choose the list, and the next two a stretch of the conversation."""

    q: str = Field("", max_length=500, pattern=WITHOUT_NUL)
    mode: Mode = "live"
    skip: int = Field(0, ge=0, le=10_000_000)
    before: int | None = Field(None, ge=1, lt=LARGEST_ID)
    found: int | None = Field(None, ge=1, lt=LARGEST_ID)
    part: Literal["list", "thread"] | None = None

    def link(self, path: str, **changes: object) -> str:
        """To a page that shows the same list."""
        values = self.model_dump(include={"q", "mode", "skip"}, exclude_defaults=True) | changes
        query = urlencode({name: value for name, value in values.items() if value})
        return f"{path}?{query}" if query else path


@router.get("/")
async def show_inbox(request: Request, operator: Operator, view: Annotated[View, Query()]) -> HTMLResponse:
    return await _page(site_of(request), operator, view, None)


@router.get("/conversations/{number}")
async def show_conversation(
    request: Request, operator: Operator, number: Number, view: Annotated[View, Query()]
) -> HTMLResponse:
    return await _page(site_of(request), operator, view, number)


async def _page(site: Site, operator: str, view: View, number: int | None) -> HTMLResponse:
    values: dict[str, Any] = {"operator": operator, "view": view, "number": number, "conversation": None}
    values["agents"] = list(site.settings.agents)
    if view.part != "thread":
        values |= await site.db.read(_list, view) | {"outages": await site.pipeline.health.outages()}
    if view.part != "list" and number:
        values |= await site.db.read(_thread, view, number)
    is_gone = view.part != "list" and number and not values["conversation"]
    return HTMLResponse(render(f"{view.part or 'inbox'}.html", **values), 404 if is_gone else 200)


def _list(tx: Tx, view: View) -> dict[str, Any]:
    if query := view.q.strip():
        # Both modes, so that what was just said in the playground is found too.
        found = views.matching(tx, query, view.skip + ROWS + 1)[view.skip :]
    else:
        found = views.listing(tx, view.mode, ROWS + 1, view.skip)
    return {
        "rows": [row(each, query) for each in found[:ROWS]],
        "has_more": len(found) > ROWS,
        "page_size": ROWS,
        "waiting": views.count_flagged(tx),
    }


def _thread(tx: Tx, view: View, number: int) -> dict[str, Any]:
    before = views.page_around(tx, number, view.found, MESSAGES) if view.found else view.before
    try:
        return shown(views.conversation(tx, number, MESSAGES, before)) | {"has_later": before is not None}
    except UnknownSession:
        return {}


def shown(conversation: Conversation) -> dict[str, Any]:
    return {"conversation": conversation, "entries": thread(conversation, ServedFiles())}
