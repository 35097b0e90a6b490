"""Tells an open page which of its parts to fetch again, and what asks for its operator."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from midrun.memory import listing, visits
from midrun.server.access import Operator, caller
from midrun.server.desk.parameters import LARGEST_ID, Number
from midrun.server.site import site_of

GATHER_SECONDS = 0.2
"""However busy the store, a page hears of it no more often than this."""
RECHECK_SECONDS = 10
"""Some changes give no signal: something expires, a reply grows late, or another process writes to SQLite."""

router = APIRouter(include_in_schema=False)


@router.get("/events", response_class=EventSourceResponse)
async def stream_changes(request: Request, conversation: int = 0) -> AsyncIterator[ServerSentEvent]:
    site, told = site_of(request), None
    with site.db.signals.watch("session") as any_changed, site.db.signals.watch("session", conversation) as changed:
        changed.set()  # The page is older than its stream.
        while not site.stopping.is_set() and (member := await caller(request)):
            any_changed.clear()
            yield ServerSentEvent(raw_data="list", retry=1000)
            if changed.is_set():
                changed.clear()
                yield ServerSentEvent(raw_data="thread")
            count, latest = calls = await site.db.read(listing.calls, member.name)
            if calls != told:
                told = calls
                yield ServerSentEvent(event="calls", data={"count": count, "latest": latest and latest._asdict()})
            await asyncio.sleep(GATHER_SECONDS)
            with suppress(TimeoutError):
                if not site.stopping.is_set():
                    await asyncio.wait_for(any_changed.wait(), RECHECK_SECONDS)


@router.post("/conversations/{number}/visit", status_code=204)
async def record_visit(
    request: Request,
    operator: Operator,
    number: Number,
    doing: visits.Doing,
    through: Annotated[int, Query(ge=0, lt=LARGEST_ID)] = 0,
) -> None:
    await site_of(request).db.write(visits.record, number, operator, doing, through)
