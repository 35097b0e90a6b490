"""A recorded conversation, whatever format it came in."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from midrun.memory.values import Command, Kind, Role

DateOrder = Literal["dmy", "mdy", "ymd"]


class RecordingError(Exception):
    """A recording that cannot be read. The message names the file, the line if any, and the cause."""


@dataclass(frozen=True)
class ExpectedCall:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    """The call must have these, and may have more."""


@dataclass(frozen=True)
class Expect:
    contains: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    tools: tuple[ExpectedCall, ...] = ()
    replies: int | None = None
    no_tools: bool | tuple[str, ...] = False
    """True for all tools, or the names of those that may not be called."""
    handoff: bool | None = None
    buttons: tuple[str, ...] = ()
    judge: tuple[str, ...] = ()
    """Criteria in words."""


@dataclass(frozen=True, slots=True)
class RecordedFile:
    name: str
    kind: Kind = "file"
    """What the recording says it is."""
    path: Path | None = None
    """Inside the recording's folder. None where there is an `error`."""
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    id: str
    """As recorded or, without one, made up so that it is unique in the conversation."""
    at: int | float | str
    """As recorded: seconds, or an ISO time."""
    seconds: float
    """On a clock of any origin. It never goes back within a conversation."""
    text: str = ""
    sender: str = ""
    role: Role = "customer"
    file: RecordedFile | None = None
    reply_to: str | None = None
    edits: str | None = None
    forwarded_from: str | None = None
    expect: Expect | None = None
    sender_id: str = ""
    context: dict[str, Any] | None = None
    command: Command | None = None
    press: str | None = None
    """The label of a button."""


@dataclass(frozen=True)
class RecordedChat:
    recording: Path
    """The file or zip that it is in."""
    session: str
    """Unique within its recording."""
    load: Callable[[], list[Line]]
    """Lines are read only when their conversation is played, so that a large recording fits in memory."""
    id: str | None = None
    """The messenger's id of the chat, which outlasts its name and its place in an export."""
    agent: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    team: tuple[str, ...] = ()
    date_order: DateOrder | None = None


@dataclass
class Found:
    chats: list[RecordedChat] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What was assumed or passed over, for the user to read."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Entries of exports that are not played, by kind."""
    errors: list[RecordingError] = field(default_factory=list)
    """Recordings, or conversations in them, that could not be read. The others are still played."""
