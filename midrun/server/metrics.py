"""Prometheus metrics. They are counted from the log's events, so each thing that happens is reported once."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, generate_latest

from midrun.common import events
from midrun.memory import views
from midrun.memory.database import StoreError
from midrun.server.access import require_api_token
from midrun.server.site import site_of

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 180, 600)

_messages = Counter("midrun_messages", "Messages accepted.", ["channel", "delivered"])
_items = Histogram("midrun_normalize_seconds", "From arrival until ready.", ["kind", "readable"], buckets=_SECONDS)
_runs = Histogram("midrun_run_seconds", "Runs that have ended.", ["agent", "status"], buckets=_SECONDS)
_tokens = Counter("midrun_tokens", "Tokens that runs have spent.", ["agent", "direction"])
_cost = Counter("midrun_cost", "Money that runs have spent, by model.price.", ["agent"])
_replies = Counter("midrun_sends", "Attempts to push a reply to its channel.", ["outcome"])
_tool_calls = Counter("midrun_tool_calls", "Calls of tools that were made or refused.", ["tool", "status"])
_outages = Gauge("midrun_down_since_seconds", "When a dependency that is down began to fail.", ["dependency", "cause"])
_errors = Counter("midrun_errors", "Errors in the log.")
_backlog = Gauge("midrun_backlog", "What is waiting now, in the whole store.", ["kind"])
_tasks = Gauge("midrun_tasks", "Tasks on this process's event loop.")

router = APIRouter(dependencies=[Depends(require_api_token)])


def _count(event: object, fields: Mapping[str, Any]) -> None:
    match event:
        case "message accepted":
            _messages.labels(fields["channel"], str(fields["delivered"]).lower()).inc()
        case "item normalized":
            _items.labels(fields["kind"], str(not fields["cause"]).lower()).observe(fields["seconds"])
        case "run ended":
            _runs.labels(fields["agent"], fields["status"]).observe(fields["seconds"])
            _tokens.labels(fields["agent"], "input").inc(fields["input_tokens"])
            _tokens.labels(fields["agent"], "output").inc(fields["output_tokens"])
            _cost.labels(fields["agent"]).inc(fields["cost"])
        case "tool called" | "tool failed":
            _tool_calls.labels(fields["tool"], fields["status"]).inc()
        case "reply sent" | "reply delayed" | "reply uncertain" | "reply failed":
            _replies.labels(str(event).removeprefix("reply ")).inc()


def start_counting() -> None:
    events.listeners.add(_count)


class ErrorCounter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            _errors.inc()


@router.get("/metrics", response_class=Response)
async def get_metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    site = site_of(request)
    with suppress(StoreError):  # The outages below then say why.
        for kind, count in (await site.db.read(views.backlog)).items():
            _backlog.labels(kind).set(count)
    outages = await site.pipeline.health.outages()
    _outages.clear()
    for down in outages:
        _outages.labels(down.dependency, down.cause).set(down.since)
    _tasks.set(len(asyncio.all_tasks()))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
