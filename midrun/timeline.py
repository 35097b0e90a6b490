"""What happened in a conversation, as a list of events in time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from midrun.memory.outbox import Reply
from midrun.memory.values import Message, ToolCall
from midrun.memory.views import Conversation, RunView

EventKind = Literal["message", "team", "content", "route", "tool", "draft", "answer", "notice", "problem"]


@dataclass(frozen=True)
class Event:
    key: str
    """The same each time that a growing conversation is looked at."""
    at: float
    kind: EventKind
    label: str
    text: str


def events(conversation: Conversation) -> list[Event]:
    found = [event for message in conversation.messages for event in _of_message(message)]
    found += _routes(conversation)
    found += [event for view in conversation.runs for event in _of_run(view)]
    found += [_of_reply(reply) for reply in conversation.replies if reply.body.kind != "operator"]
    return sorted(found, key=lambda event: event.at)


def call_text(call: ToolCall) -> str:
    if (arguments := call.parsed_arguments) is None:
        return f"{call.name}({call.arguments})"
    listed = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{call.name}({listed})"


def _of_message(message: Message) -> Iterator[Event]:
    item, content = message.item, message.content
    parts = ["(edit)" if item.edits else "", f"/{item.command}" if item.command else item.text]
    parts.append(f"[{' '.join(filter(None, [content.kind, item.file.name]))}]" if item.file else "")
    kind: EventKind = "team" if item.role == "team" else "message"
    author = item.sender.name or item.sender.id or item.role
    yield Event(f"message {message.id}", message.accepted_at, kind, author, " ".join(filter(None, parts)))
    if message.ready_at is None:
        return
    key = f"content {message.id}"
    if content.error:
        yield Event(key, message.ready_at, "problem", "unreadable", content.error)
    elif content.is_video:
        seen = [f"{len(content.images)} frames", content.text and f"“{content.text}”"]
        yield Event(key, message.ready_at, "content", "video", ", ".join(filter(None, seen)))
    elif content.kind == "voice":
        label = "heard (doubtful)" if content.doubtful else "heard"
        yield Event(key, message.ready_at, "content", label, f"“{content.text}”" if content.text else "nothing heard")
    elif content.words:
        yield Event(key, message.ready_at, "content", "read", " ".join(content.words.split()))


def _routes(conversation: Conversation) -> Iterator[Event]:
    starts = {view.run.id: view.run.started_at for view in conversation.runs}
    at = 0.0
    for message in conversation.messages:
        at = max(at, message.ready_at or 0, starts.get(message.run_id or 0, 0))  # None passes an earlier one.
        if message.run_id and not message.passive:
            label = "joins the run" if message.joined else "starts a run"
            yield Event(f"route {message.id}", at, "route", label, _short_name(message))


def _short_name(message: Message) -> str:
    item = message.item
    return (item.file.name or message.content.kind) if item.file else f"“{item.text[:40]}{'…' * (len(item.text) > 40)}”"


def _of_run(view: RunView) -> Iterator[Event]:
    run = view.run
    for number, asked in enumerate(run.log.model_calls):
        key = f"model {run.id} {number}"
        if asked.outcome == "discarded":
            yield Event(key, asked.ended_at, "draft", "draft discarded", "more had arrived")
        elif asked.outcome == "cancelled":
            yield Event(key, asked.ended_at, "draft", "call cancelled", "more had arrived, or the run was stopped")
    for number, call in enumerate(view.calls):
        if call.status not in ("planned", "started"):
            label = "tool" if call.status == "done" else f"tool ({call.status})"
            text = f"{call_text(call)} → {' '.join(call.result.split())}"
            yield Event(
                f"call {run.id} {number}",
                call.started_at or call.ended_at or run.started_at,
                "tool",
                label,
                text,
            )
    if run.ended_at and run.status != "completed":
        yield Event(f"end {run.id}", run.ended_at, "problem", run.status.replace("_", " "), run.error or "")


def _of_reply(reply: Reply) -> Event:
    if reply.body.kind == "notice":
        return Event(f"reply {reply.id}", reply.created_at, "notice", "notice", reply.body.text)
    return Event(f"reply {reply.id}", reply.created_at, "answer", "answer", reply.body.text)
