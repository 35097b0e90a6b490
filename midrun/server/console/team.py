"""The team's page: its operators and its saved replies."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from midrun.memory import operators, saved_replies
from midrun.server.console.pages import page
from midrun.server.site import site_of

router = APIRouter(include_in_schema=False)


@router.get("/team")
async def show_team(request: Request) -> HTMLResponse:
    db = site_of(request).db
    return page(
        request, "team.html", members=await db.read(operators.members), saved=await db.read(saved_replies.by_name)
    )
