"""The timeline picture: arrivals, reading, model calls, tool calls and answers, as marks in lanes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from midrun.memory.values import Message
from midrun.memory.views import RunView
from midrun.pages.render import duration

LANES = ("Messages", "Reading", "Model", "Tools", "Agent", "Answer")
MOST_ROWS = 4
SHORTEST_BAR = 1.2
"""In percent of the width, so that an instant call can still be seen and pointed at."""

_MODEL_LABELS = {"used": "model", "cancelled": "cancelled", "discarded": "draft discarded", "failed": "failed"}
_LEGEND = {
    "arrival": "arrived",
    "joined": "taken by the run",
    "cancelled": "cancelled",
    "discarded": "draft discarded",
    "failed": "failed",
}
_TOOL_STYLES = {"failed": "failed", "unknown": "failed"}


class _Span(NamedTuple):
    lane: str
    style: str
    label: str
    start: float
    end: float | None = None
    """None for something that happens at a moment."""


class Mark(NamedTuple):
    style: str
    label: str
    hint: str
    left: float
    width: float | None
    row: int


@dataclass(frozen=True)
class Lane:
    name: str
    marks: list[Mark]
    rows: int


@dataclass(frozen=True)
class Picture:
    lanes: list[Lane]
    seconds: float

    @property
    def legend(self) -> dict[str, str]:
        """For the marks that their lane does not explain."""
        styles = {mark.style for lane in self.lanes for mark in lane.marks}
        return {style: label for style, label in _LEGEND.items() if style in styles}


def picture(messages: Sequence[Message], runs: Sequence[RunView]) -> Picture | None:
    now = time.time()
    spans = [span for message in messages for span in _of_message(message, now)]
    spans += [span for view in runs for span in _of_run(view, now)]
    if not spans:
        return None
    spans.sort(key=lambda span: span.start)
    origin = spans[0].start
    seconds = max(max(span.end or span.start for span in spans) - origin, 0.001)
    lanes = [_lane(name, [span for span in spans if span.lane == name], origin, seconds) for name in LANES]
    return Picture([lane for lane in lanes if lane.marks], seconds)


def _lane(name: str, spans: list[_Span], origin: float, seconds: float) -> Lane:
    """What happens at the same time goes in rows of its own."""
    marks = []
    taken_until: list[float] = []
    for span in spans:
        left, width = (span.start - origin) / seconds * 100, None
        hint = f"{span.label}, at {duration(span.start - origin)}"
        if span.end is not None:
            width = round(max((span.end - span.start) / seconds * 100, SHORTEST_BAR), 2)
            left, hint = min(left, 100 - width), f"{hint}, for {duration(span.end - span.start)}"
        row = next((row for row, end in enumerate(taken_until) if end <= span.start), len(taken_until))
        row = min(row, MOST_ROWS - 1)
        taken_until[row : row + 1] = [span.start + seconds / 100 if span.end is None else span.end]
        marks.append(Mark(span.style, span.label, hint, round(left, 2), width, row))
    return Lane(name, marks, len(taken_until))


def _of_message(message: Message, now: float) -> Iterator[_Span]:
    if message.item.role == "team":
        return
    kind = message.content.kind
    noun = "decision" if message.item.decision else kind
    yield _Span("Messages", "arrival", f"{noun} arrives", message.accepted_at)
    if message.joined and message.read_at:
        yield _Span("Messages", "joined", f"{noun} is taken by the run", message.read_at)
    if message.item.file:
        style = "failed" if message.content.error else "reading"
        label = "video" if message.content.is_video else "transcription" if kind == "voice" else kind
        yield _Span("Reading", style, label, message.accepted_at, message.ready_at or now)


def _of_run(view: RunView, now: float) -> Iterator[_Span]:
    run = view.run
    spans = [
        _Span("Model", asked.outcome, _MODEL_LABELS[asked.outcome], asked.started_at, asked.ended_at)
        for asked in run.log.model_calls
    ]
    spans += [
        _Span("Tools", _TOOL_STYLES.get(call.status, "tool"), call.name, call.started_at, call.ended_at or now)
        for call in view.calls
        if call.started_at and call.status not in ("skipped", "waiting", "declined")
    ]
    yield from spans
    if run.ended_at is None:
        # A call is recorded only with its step, so the rest of a run in progress is one open stretch.
        yield _Span("Agent", "working", "working", max((span.end or 0 for span in spans), default=run.started_at), now)
    elif view.answer is not None:
        yield _Span("Answer", "answer", "answer" if view.answer or view.files else "no reply needed", run.ended_at)
    else:
        yield _Span("Answer", "failed" if run.error else "cancelled", run.status.replace("_", " "), run.ended_at)
