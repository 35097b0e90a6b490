"""Tells an open page which of its parts to fetch again. The events themselves hold nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from midrun.server.access import caller
from midrun.server.site import site_of

GATHER_SECONDS = 0.2
"""However busy the store, a page hears of it no more often than this."""
RECHECK_SECONDS = 15
"""A sign-in can end without a signal: it expires, or another process revokes it in SQLite."""

router = APIRouter(include_in_schema=False)


@router.get("/events", response_class=EventSourceResponse)
async def stream_changes(request: Request, conversation: int = 0) -> AsyncIterator[ServerSentEvent]:
    site = site_of(request)
    with site.db.signals.watch("session") as any_changed, site.db.signals.watch("session", conversation) as changed:
        parts = {"list": any_changed, "thread": changed}
        for event in parts.values():
            event.set()  # The page is older than its stream.
        while not site.stopping.is_set() and await caller(request):
            for part, event in parts.items():
                if event.is_set():
                    event.clear()
                    yield ServerSentEvent(raw_data=part, retry=1000)
            await asyncio.sleep(GATHER_SECONDS)
            with suppress(TimeoutError):
                if not site.stopping.is_set():
                    await asyncio.wait_for(any_changed.wait(), RECHECK_SECONDS)
