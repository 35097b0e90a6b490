"""The overview page."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from midrun.memory import downtime, listing
from midrun.memory.listing import Selection
from midrun.pages import overview
from midrun.server.access import Operator
from midrun.server.console.pages import page
from midrun.server.desk.parameters import WITHOUT_NUL
from midrun.server.site import site_of

PERIODS = (7, 30, 90)

router = APIRouter(include_in_schema=False)


@router.get("/overview")
async def show_overview(
    request: Request,
    operator: Operator,
    days: Annotated[int, Query(ge=1, le=max(PERIODS))] = PERIODS[0],
    channel: Annotated[str, Query(max_length=100, pattern=WITHOUT_NUL)] = "",
) -> HTMLResponse:
    site, period = site_of(request), overview.last_days(days)
    spells = await site.db.read(downtime.since, time.time() - days * overview.DAY)
    down = {each.dependency: each for each in await site.pipeline.health.outages()}
    return page(
        request,
        "overview.html",
        overview=await site.db.read(overview.overview, period, channel or None),
        health=overview.health(period, [*site.pipeline.health.dependencies, *down], spells),
        down=down,
        waiting=await site.db.read(listing.count, Selection(operator, channel=channel), "waiting"),
        labels={day: overview.day_label(day) for day in period},
        periods=PERIODS,
        days=days,
        channel=channel,
    )
