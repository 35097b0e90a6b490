"""A conversation as bubbles and run cards, which `templates/chat.html` draws."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

from midrun.agent.loop.builtin_responder import NAME as BUILTIN
from midrun.memory.outbox import Reply
from midrun.memory.values import Content, Message
from midrun.memory.views import Conversation, RunView
from midrun.pages.lanes import Picture, picture

NAME_BYTES = 150

Tone = Literal["plain", "busy", "good", "warn", "bad"]

# Controls and direction overrides, with which a name can pass for another: "gpj.exe" shown backwards.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class Status(NamedTuple):
    label: str
    tone: Tone = "plain"


STARTED = Status("Started a run")
JOINED = Status("Handed to the running agent", "good")

_DELIVERY = {
    "queued": Status("Not delivered yet"),
    "sending": Status("Sending", "busy"),
    "sent": Status("Delivered"),
    "uncertain": Status("Delivery is uncertain", "warn"),
    "failed": Status("Not delivered", "bad"),
    "cancelled": Status("Not sent: a person took over", "warn"),
}
_OUTCOMES = {
    "running": Status("The agent is working", "busy"),
    "completed": Status("Run"),
    "failed": Status("Run failed", "bad"),
    "out_of_budget": Status("Run out of budget", "bad"),
    "stopped": Status("Run stopped", "warn"),
    "taken_over": Status("Run stopped by takeover", "warn"),
}


class Links(Protocol):
    """Where a page finds stored files. None if it cannot offer one."""

    def image(self, stored: str) -> str: ...

    def audio(self, stored: str) -> str | None: ...

    def original(self, stored: str, name: str) -> str | None: ...


@dataclass(frozen=True)
class ShownFile:
    name: str
    content: Content
    images: list[str]
    audio: str | None
    original: str | None

    @property
    def noun(self) -> str:
        return noun_of(self.content)

    @property
    def extract(self) -> str:
        """What was read in the file. A transcript and codes are shown apart."""
        typed = "" if self.content.kind == "voice" else self.content.text
        return "\n".join(filter(None, [typed, self.content.image_text]))


@dataclass(frozen=True)
class Bubble:
    key: str
    side: Literal["customer", "agent", "team", "notice"]
    author: str
    text: str
    when: float | str = ""
    """A moment, or a time as a recording gave it."""
    file: ShownFile | None = None
    remark: str = ""
    quote: str | None = None
    status: Status | None = None
    reply: Reply | None = None


@dataclass(frozen=True)
class RunCard:
    view: RunView
    received: list[str]
    """The messages that it took beyond its first, in brief."""
    picture: Picture | None = None

    @property
    def status(self) -> Status:
        run = self.view.run
        return Status("Stopping", "busy") if run.stopping and not run.ended_at else _OUTCOMES[run.status]


def visible_name(name: str) -> str:
    return _INVISIBLE.sub("", name)


def saved_name(name: str) -> str:
    """A sender's name for a file, made fit for any file system."""
    safe = re.sub(r'[/\\:*?"<>|]', "_", visible_name(name)).encode()[-NAME_BYTES:].decode(errors="ignore")
    return safe.strip(". ") or "file"


def shown_file(name: str, content: Content, links: Links) -> ShownFile:
    name, stored = visible_name(name), content.file
    has_sound = content.kind == "voice" and (not content.is_video or bool(content.text))
    audio = links.audio(stored) if stored and has_sound else None
    original = links.original(stored, name) if stored else None
    return ShownFile(name, content, [links.image(each) for each in content.images], audio, original)


def agent_name(view: RunView | None) -> str:
    return "Built-in responder" if view and view.run.log.model == BUILTIN else "Agent"


def noun_of(content: Content) -> str:
    if content.kind == "voice":
        return "Video" if content.is_video else "Voice note"
    return content.kind.capitalize()


def in_brief(message: Message) -> str:
    content = message.content
    said = message.item.text or (content.text if content.kind == "voice" else "")
    if message.item.command:
        return f"/{message.item.command}"
    if not message.item.file:
        return said
    noun = noun_of(content)
    return f"{noun}: {detail}" if (detail := said or visible_name(message.item.file.name)) else noun


def messages_by_run(messages: Sequence[Message]) -> dict[int | None, list[Message]]:
    found = defaultdict(list)
    for message in messages:
        found[message.run_id].append(message)
    return found


def run_card(view: RunView, read: Sequence[Message]) -> RunCard:
    return RunCard(view, [in_brief(message) for message in read if message.joined])


def thread(conversation: Conversation, links: Links) -> list[Bubble | RunCard]:
    """Messages, replies and runs, in the order that they happened."""
    runs = {view.run.id: view for view in conversation.runs}
    read = messages_by_run(conversation.messages)
    by_item = {reply.body.item_id: reply for reply in conversation.replies}
    timed: list[tuple[float, Bubble | RunCard]] = []
    for message in conversation.messages:
        bubble = _of_message(message, bool(conversation.session.held_by), links)
        reply = by_item.get(message.item.id)
        timed.append((message.accepted_at, _with_delivery(bubble, reply) if reply else bubble))
    for reply in conversation.replies:
        if reply.body.kind != "operator":
            timed.append((reply.created_at, _of_reply(reply, runs.get(reply.run_id or 0))))
    for run_id, view in runs.items():
        coming = [] if view.run.ended_at else [each for each in read[None] if each.state != "read"]
        card = replace(run_card(view, read[run_id]), picture=picture(read[run_id] + coming, [view]))
        timed.append((view.run.ended_at or math.inf, card))
    return [each for _, each in sorted(timed, key=lambda pair: pair[0])]


def fate(message: Message, is_held: bool) -> Status:
    """What became of a customer's message."""
    if message.state == "pending":
        return Status("Being transcribed" if message.content.kind == "voice" else "Being read", "busy")
    if message.item.command:
        return Status("Fresh context" if message.item.command == "new" else "Stopped the agent")
    if message.passive:
        return Status("Left to a person" if message.item.addressed else "Said to others")
    if message.state == "ready":
        return Status("Waiting for a person", "warn") if is_held else Status("Queued for the agent")
    return JOINED if message.joined else STARTED


def _of_message(message: Message, is_held: bool, links: Links) -> Bubble:
    item, content = message.item, message.content
    if item.file and item.file.source is None:  # An upload can be played or saved before it has been read.
        content = replace(content, file=item.file.identity)
    remarks = ["Edited" if item.edits else "", f"Forwarded from {item.forwarded_from}" if item.forwarded_from else ""]
    return Bubble(
        f"message-{message.id}",
        "notice" if item.role == "system" else item.role,
        item.sender.name or item.sender.id or item.role.capitalize(),
        f"/{item.command}" if item.command else item.text,
        message.accepted_at,
        shown_file(item.file.name, content, links) if item.file else None,
        " · ".join(filter(None, remarks)),
        item.quote,
        fate(message, is_held) if item.role == "customer" else None,
    )


def _of_reply(reply: Reply, view: RunView | None) -> Bubble:
    key, text = f"reply-{reply.id}", reply.body.text
    if reply.body.kind == "notice":
        return _with_delivery(Bubble(key, "notice", "Notice", text, reply.created_at), reply)
    return _with_delivery(Bubble(key, "agent", agent_name(view), text, reply.created_at), reply)


def _with_delivery(bubble: Bubble, reply: Reply) -> Bubble:
    return replace(bubble, status=_DELIVERY[reply.state], reply=reply)
