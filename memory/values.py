"""What a conversation is made of. These values are stored as JSON, so a field never changes its meaning."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

Mode = Literal["live", "test"]
Kind = Literal["text", "voice", "image", "document", "file"]
Role = Literal["customer", "team", "system"]
"""A message of the system is midrun's own word to the agent: a decision about an approval."""
Command = Literal["start", "stop", "new"]


@dataclass(frozen=True)
class SessionKey:
    agent: str
    mode: Mode
    channel: str
    key: str


@dataclass(frozen=True)
class Sender:
    id: str = ""
    name: str = ""
    language: str | None = None


@dataclass(frozen=True)
class Attachment:
    identity: str
    """Equal for equal files, so that an edit of the caption alone is recognized."""
    source: str | None = None
    """What the channel needs to fetch the file. Without it, `identity` is the name of a stored file."""
    name: str = ""
    kind: Kind = "file"
    """What the channel takes it for; the content has the last word."""
    size: int | None = None


@dataclass(frozen=True)
class Press:
    """A press of one of a reply's buttons. On arrival its label becomes the item's text, and the question its quote."""

    reply: int
    """The reply's id in the outbox."""
    choice: int
    outdated: bool = False
    """Set on arrival, if the sender has been answered again since."""


@dataclass(frozen=True)
class Decision:
    approval: int
    tool: str
    arguments: str
    verdict: Literal["approved", "rejected", "expired"]
    by: str = ""


@dataclass(frozen=True)
class Item:
    """A message as a channel delivers it."""

    id: str
    """Unique within the session: a repeat is dropped."""
    address: str
    """Where the channel sends a reply."""
    text: str = ""
    file: Attachment | None = None
    sender: Sender = Sender()
    role: Role = "customer"
    command: Command | None = None
    ref: str | None = None
    """What `edits` and `reply_to` call this message, where that is not its id."""
    edits: str | None = None
    replaced_text: str | None = None
    """Set by the router on an edit that arrives as a correction: what the message said before."""
    amends_only: bool = False
    """An edit that never calls for an answer, such as a moving live location."""
    reply_to: str | None = None
    quote: str | None = None
    forwarded_from: str | None = None
    album: str | None = None
    more_coming: bool = False
    addressed: bool = True
    """False for group talk that is not directed at the agent."""
    title: str | None = None
    """The group's name."""
    sent_at: float | None = None
    """When it was written, where that is not when it arrives: it is recorded, or its channel can deliver it late."""
    late: bool = False
    """Set on arrival, if something that was written after it is here already."""
    aside: bool = False
    """It is kept as context, and calls for no answer: a reaction."""
    deleted: bool = False
    """An edit by which the sender takes the message back, with its file."""
    press: Press | None = None
    context: dict[str, Any] = field(default_factory=dict)
    """What the channel or the integrator vouches for about the sender. On arrival, earlier facts are merged in."""
    decision: Decision | None = None
    notifies: bool = False
    """A message of the team that answers nothing, and takes nothing over."""
    trace: str | None = None
    """The W3C traceparent of its acceptance, where spans are recorded."""

    @property
    def is_team_answer(self) -> bool:
        return self.role == "team" and not self.notifies


@dataclass(frozen=True)
class Content:
    """What the normalize stage made of an item's file."""

    kind: Kind = "text"
    text: str = ""
    """A transcript or a document's text."""
    file: str | None = None
    images: tuple[str, ...] = ()
    image_text: str | None = None
    """None until the images have been read."""
    language: str | None = None
    seconds: float | None = None
    doubtful: bool = False
    error: str | None = None
    codes: tuple[str, ...] = ()
    """The QR codes and barcodes in the file, each as its type and its text."""
    notes: tuple[str, ...] = ()
    """For a video: where its frames are from, and what of it is missing."""
    partly_unread: bool = False
    """Some text in the images could not be read, which a reader of more alphabets may yet do."""
    corrected_by: str | None = None
    """The operator who put the transcript right."""

    @property
    def is_video(self) -> bool:
        """Its kind is "voice", its text is what was heard, and its images are frames."""
        return self.kind == "voice" and bool(self.images or self.notes)

    @property
    def needs_ocr(self) -> bool:
        return bool(self.images) and self.image_text is None

    @property
    def words(self) -> str:
        return "\n".join(filter(None, [self.text, self.image_text, *self.codes]))

    @property
    def files(self) -> list[str]:
        return [name for name in (self.file, *self.images) if name]


@dataclass(frozen=True)
class Message:
    """An accepted item. Within a session, ids are the order of arrival."""

    id: int
    session_id: int
    state: Literal["pending", "ready", "read", "applied"]
    """`applied` is a greeting or an edit that did its work on arrival, kept so that its repeat is dropped."""
    item: Item
    content: Content
    ref: str
    passive: bool
    """Enters history in its turn, but neither starts a run nor holds one up."""
    joined: bool
    """Taken by a run beyond that run's first."""
    attempts: int
    run_id: int | None
    accepted_at: float
    ready_at: float | None
    read_at: float | None = None
    """When it entered history."""

    @property
    def is_request(self) -> bool:
        """A customer's message that calls for an answer."""
        return self.item.role == "customer" and not self.passive

    @property
    def typed_and_spoken(self) -> str:
        return f"{self.item.text} {self.content.text if self.content.kind == 'voice' else ''}".strip()

    @property
    def stored_file(self) -> str | None:
        """An upload is stored from the start, and a channel's file once it is downloaded."""
        return self.item.file.identity if self.item.file and self.item.file.source is None else self.content.file

    @property
    def words(self) -> str:
        """All that was typed, said or shown."""
        return "\n".join(filter(None, [self.item.text, self.content.words]))


CallStatus = Literal["planned", "started", "done", "failed", "skipped", "withheld", "unknown", "waiting", "declined"]
"""The last two are for a call that needs a person's approval."""


@dataclass
class ToolCall:
    """A call that the model asked for. It is filled in as it is carried out."""

    id: str
    name: str
    arguments: str
    vendor: dict[str, Any] = field(default_factory=dict)
    parent: str | None = None
    """For a call by an agent that serves as a tool: the call that consulted it."""
    side_effects: bool = False
    status: CallStatus = "planned"
    result: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    files: tuple[Attachment, ...] = ()
    """Those that the tool returned."""
    value: str | None = None
    """What a tool with side effects returned, whole and as JSON, for a function that is called again."""
    approval: int | None = None

    @property
    def parsed_arguments(self) -> dict[str, Any] | None:
        """None where the model wrote anything but a JSON object."""
        try:
            arguments = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True)
class Step:
    """A model's tool calls. Calls and results are one value, so no trimming or crash can part them."""

    calls: list[ToolCall]
    text: str = ""
    vendor: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    text: str
    vendor: dict[str, Any] = field(default_factory=dict)
    files: tuple[Attachment, ...] = ()
    buttons: tuple[str, ...] = ()

    @property
    def is_silence(self) -> bool:
        """The agent chose to send nothing."""
        return not (self.text or self.files or self.buttons)


@dataclass(frozen=True)
class Note:
    """Something that midrun tells the model. It is never stored."""

    text: str


@dataclass(frozen=True)
class Entry:
    """One place in a session's history."""

    id: int
    run_id: int | None
    value: Message | Step | Answer | Note


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Those of the input that the provider had read before."""
    cost: float = 0
    """By `model.price`."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def record(self) -> dict[str, float]:
        """Cached tokens and money are left out where there are none."""
        counted = {
            name: value for name, value in vars(self).items() if value or name in ("input_tokens", "output_tokens")
        }
        return counted | {"total_tokens": self.total_tokens}

    def add(self, other: "Usage") -> None:
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cached_tokens += other.cached_tokens
        self.cost += other.cost


@dataclass
class ModelCall:
    started_at: float
    ended_at: float
    outcome: Literal["used", "cancelled", "discarded", "failed"]


@dataclass
class RunLog:
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    model_calls: list[ModelCall] = field(default_factory=list)
    handoff: str | None = None
    """Why a user's function asked for a person. A model does so by a tool call."""

    @property
    def discarded_drafts(self) -> int:
        return sum(call.outcome == "discarded" for call in self.model_calls)
