"""What happened in a conversation, as a list of events in time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from midrun.memory.outbox import Reply
from midrun.memory.values import Message, ToolCall
from midrun.memory.views import Conversation, RunView

EventKind = Literal["message", "team", "content", "route", "tool", "draft", "answer", "notice", "problem"]

_CALL_LABELS = {"done": "tool", "waiting": "needs approval"}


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
    found += [_of_reply(reply) for reply in conversation.replies if not reply.body.item_id]
    return sorted(found, key=lambda event: event.at)


def call_text(call: ToolCall) -> str:
    if (arguments := call.parsed_arguments) is None:
        return f"{call.name}({call.arguments})"
    listed = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{call.name}({listed})"


def _of_message(message: Message) -> Iterator[Event]:
    item, content = message.item, message.content
    if decision := item.decision:
        text = f"{decision.tool}: {decision.verdict}" + f" by {decision.by}" * bool(decision.by)
        yield Event(f"message {message.id}", message.accepted_at, "notice", "approval", text)
        return
    parts = [
        "(edit)" if item.edits else "(pressed)" if item.press else "",
        f"/{item.command}" if item.command else item.text,
    ]
    parts.append(f"[{' '.join(filter(None, [content.kind, item.file.name]))}]" if item.file else "")
    kind: EventKind = "team" if item.role == "team" else "message"
    author = "notification" if item.notifies else item.sender.name or item.sender.id or item.role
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
    for message in conversation.messages:
        if message.run_id and not message.passive:
            label = "joins the run" if message.joined else "starts a run"
            yield Event(
                f"route {message.id}", message.read_at or message.accepted_at, "route", label, _short_name(message)
            )


def _short_name(message: Message) -> str:
    item = message.item
    if item.decision:
        return "the decision"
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
            label = _CALL_LABELS.get(call.status, f"tool ({call.status})")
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
    elif run.ended_at and not (view.answer or view.files or view.buttons):
        yield Event(f"end {run.id}", run.ended_at, "route", "no answer", "the run ended without sending one")


def _of_reply(reply: Reply) -> Event:
    body = reply.body
    files = " ".join(f"[file {file.name}]" for file in body.files)
    buttons = "  ".join(f"[{number}] {label}" for number, label in enumerate(body.buttons, 1))
    kind: EventKind = "answer" if body.kind == "answer" else "notice"
    text = "\n".join(filter(None, [body.text, files, buttons]))
    return Event(f"reply {reply.id}", reply.created_at, kind, kind, text)
