"""OpenTelemetry spans. They cost next to nothing unless the process has set a tracer provider up."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_tracer = trace.get_tracer("midrun")
_w3c = TraceContextTextMapPropagator()


def span(
    name: str, attributes: dict[str, Any], parent: str | None = None, kind: SpanKind = SpanKind.INTERNAL
) -> AbstractContextManager[Span]:
    """`parent` is a stored traceparent. Of an exception only the type is recorded: its text can quote a message."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return nullcontext(trace.INVALID_SPAN)
    return _recorded(name, attributes, parent, kind)


@contextmanager
def _recorded(name: str, attributes: dict[str, Any], parent: str | None, kind: SpanKind) -> Iterator[Span]:
    with _tracer.start_as_current_span(
        name, _context_of(parent), kind, attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            record_error(current, type(error).__name__)
            raise


def mark(name: str, parent: str | None) -> None:
    """A span for something that takes no time."""
    if parent:
        _tracer.start_span(name, _context_of(parent)).end()


def record_error(failed: Span, kind: str) -> None:
    failed.set_attribute("error.type", kind)
    failed.set_status(StatusCode.ERROR)


def record_content(current: Span, name: str, content: Callable[[], object]) -> None:
    """Only where the operator has asked for it."""
    if current.is_recording() and os.environ.get(CONTENT_VARIABLE, "").lower() in (
        "true",
        "span_only",
        "span_and_event",
    ):
        value = content()
        current.set_attribute(name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def traceparent() -> str | None:
    """Of the current span, to be stored with work that goes on later or in another process."""
    carrier: dict[str, str] = {}
    _w3c.inject(carrier)
    return carrier.get("traceparent")


def link_to(parent: str | None) -> None:
    if parent:
        trace.get_current_span().add_link(trace.get_current_span(_context_of(parent)).get_span_context())


def _context_of(parent: str | None) -> Context | None:
    return _w3c.extract({"traceparent": parent}) if parent else None
