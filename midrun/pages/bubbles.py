"""Messages, replies and runs as bubbles and cards, which `templates/chat.html` draws."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from midrun.agent.loop.builtin_responder import NAME as BUILTIN
from midrun.memory.outbox import Reply
from midrun.memory.values import Attachment, Content, Message, ToolCall
from midrun.memory.views import RunView
from midrun.pages.lanes import Picture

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
_CALLS = {
    "failed": Status("Failed", "bad"),
    "unknown": Status("Outcome unknown", "bad"),
    "waiting": Status("Waiting for approval", "warn"),
    "declined": Status("Not approved", "warn"),
    "withheld": Status("Not run in test mode: the result is made up", "warn"),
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
    side: Literal["customer", "agent", "team", "notice", "note"]
    author: str
    text: str
    when: float | str = ""
    """A moment, or a time as a recording gave it."""
    file: ShownFile | None = None
    remark: str = ""
    quote: str | None = None
    status: Status | None = None
    reply: Reply | None = None
    files: Sequence[ShownFile] = ()
    buttons: Sequence[str] = ()
    """Those of an answer."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What is newly vouched for about its sender."""
    correctable: int | None = None
    """The message's id, if it is a voice note whose transcript can be put right."""


class ShownCall(NamedTuple):
    call: ToolCall
    status: Status | None
    files: list[ShownFile]


@dataclass(frozen=True)
class RunCard:
    view: RunView
    received: list[str]
    """The messages that it took beyond its first, in brief."""
    calls: list[ShownCall]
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
    original = links.original(stored, name or noun_of(content).lower()) if stored else None
    return ShownFile(name, content, [links.image(each) for each in content.images], audio, original)


def shown_files(files: Sequence[Attachment], links: Links) -> list[ShownFile]:
    """Files of our own, which nothing has read."""
    return [
        shown_file(
            file.name, Content(file.kind, file=file.identity, images=(file.identity,) * (file.kind == "image")), links
        )
        for file in files
    ]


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
    if decision := message.item.decision:
        return (
            f"{decision.tool} was {decision.verdict} by {decision.by}"
            if decision.by
            else f"{decision.tool} was not approved in time"
        )
    if not message.item.file:
        return said
    noun = noun_of(content)
    return f"{noun}: {detail}" if (detail := said or visible_name(message.item.file.name)) else noun


def messages_by_run(messages: Sequence[Message]) -> dict[int | None, list[Message]]:
    found = defaultdict(list)
    for message in messages:
        found[message.run_id].append(message)
    return found


def run_card(view: RunView, read: Sequence[Message], links: Links | None = None) -> RunCard:
    calls = [
        ShownCall(
            call,
            None if call.status == "done" else _CALLS.get(call.status, Status(call.status.capitalize())),
            shown_files(call.files, links) if links else [],
        )
        for call in view.calls
    ]
    return RunCard(view, [in_brief(message) for message in read if message.joined], calls)


def of_answer(view: RunView, links: Links) -> Bubble | None:
    """None if the run sent nothing."""
    if not (view.answer or view.files or view.buttons):
        return None
    files = shown_files(view.files, links)
    return Bubble(
        f"answer-{view.run.id}", "agent", agent_name(view), view.answer or "", files=files, buttons=view.buttons
    )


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


def of_message(message: Message, is_held: bool, links: Links) -> Bubble:
    item, content, key = message.item, message.content, f"message-{message.id}"
    if item.role == "system":
        return Bubble(key, "notice", "Approval", f"{in_brief(message)}.", message.accepted_at)
    content = replace(content, file=message.stored_file)  # It can be played or saved before it has been read.
    is_heard = item.role == "customer" and content.kind == "voice" and message.state != "pending"
    return Bubble(
        key,
        item.role,
        "Notification" if item.notifies else item.sender.name or item.sender.id or item.role.capitalize(),
        f"/{item.command}" if item.command else item.text,
        message.accepted_at,
        shown_file(item.file.name, content, links) if item.file else None,
        " · ".join(_remarks(message)),
        item.quote,
        fate(message, is_held) if item.role == "customer" else None,
        correctable=message.id if is_heard and content.file else None,
    )


def of_reply(reply: Reply, view: RunView | None, links: Links) -> Bubble:
    key, body = f"reply-{reply.id}", reply.body
    if body.kind == "notice":
        return with_delivery(Bubble(key, "notice", "Notice", body.text, reply.created_at), reply)
    files = shown_files(body.files, links)
    answer = Bubble(key, "agent", agent_name(view), body.text, reply.created_at, files=files, buttons=body.buttons)
    return with_delivery(answer, reply)


def with_delivery(bubble: Bubble, reply: Reply) -> Bubble:
    return replace(bubble, status=_DELIVERY[reply.state], reply=reply)


def _remarks(message: Message) -> Iterator[str]:
    item = message.item
    if item.deleted:
        yield "Deleted"
    elif item.edits or item.replaced_text is not None:
        yield "Edited"
    if item.forwarded_from:
        yield f"Forwarded from {item.forwarded_from}"
    if item.press:
        yield "Pressed an outdated button" if item.press.outdated else "Pressed a button"
