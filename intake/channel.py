"""What a channel is to the rest of midrun. It translates; who may write, retries and alerts are decided above it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from midrun.agent.notices import Notices
from midrun.agent.session.router import Receipt
from midrun.common.finding import Finding
from midrun.common.setting_types import Section
from midrun.common.trouble import Outage
from midrun.intake.bookmark import Bookmark
from midrun.intake.session_keys import Origin
from midrun.media.errors import MediaError
from midrun.memory.file_store import Files
from midrun.memory.outbox import Reply
from midrun.memory.store import Store
from midrun.memory.values import Attachment, Content, Item

if TYPE_CHECKING:
    from fastapi import APIRouter


@dataclass(frozen=True)
class Incoming:
    """In live mode, an item of the team is a person's reply from outside midrun, and takes the conversation over."""

    origin: Origin
    item: Item
    is_follow_up: bool = False
    """It counts only where the agent is in the conversation already, as in a thread. Elsewhere it is dropped."""


@dataclass(frozen=True)
class ChatMoved:
    """A chat has a new id, and its sessions follow it."""

    old: str
    new: str


@dataclass(frozen=True)
class Typing:
    """The sender is writing more, so an answer is held back. Say it again every two seconds while that lasts."""

    origin: Origin


@dataclass(frozen=True)
class Undelivered:
    """A reply that the channel took has failed after all."""

    reply: int | str
    """Its id in the outbox, or else the id that one of its parts returned."""
    cause: str


@dataclass(frozen=True)
class Refusal:
    reason: Literal["not_allowed", "not_accepted", "too_many", "no_right", "internal"]
    detail: str = ""


Arrival = Incoming | ChatMoved | Typing | Undelivered
Outcome = Receipt | Refusal | None
"""None for an arrival that is no message."""
Accept = Callable[["Channel", Sequence[Arrival]], Awaitable[list[Outcome]]]
"""Returns once all is committed, and only then may the channel acknowledge it. Raises StoreError."""


@dataclass(frozen=True)
class OutgoingFile:
    name: str
    path: Path
    is_picture: bool
    """It is one that the channel can show as a picture."""


@dataclass(frozen=True)
class Outgoing:
    """A reply, reduced to what its channel can send."""

    reply: Reply
    files: Sequence[OutgoingFile] = ()
    is_late: bool = False
    """The channel's `reply_window` has closed, and it `sends_late`. It must then be one part."""


Part = Callable[[], Awaitable[str | None]]
"""One send. Returns the channel's id for what was sent, as `Item.reply_to` would name it.

Raises Outage if it did not go out and may later, and otherwise Refused, Uncertain or Readdressed.
"""


class Refused(Exception):
    """The channel will never take this reply."""


class Uncertain(Exception):
    """It may have arrived."""


class Unanswered(Outage):
    """A request left, and no response came. Where a repeat would show, the part raises Uncertain for it."""


class Readdressed(Exception):
    """It did not go out, since the chat has moved."""

    def __init__(self, moved: ChatMoved, address: str) -> None:
        self.moved = moved
        self.address = address


class FileTooLarge(MediaError):
    """The channel will not hand over a file this large. Its sender is told."""

    def __init__(self, megabytes: int) -> None:
        super().__init__(f"the file is larger than the channel's limit, {megabytes} MB")
        self.megabytes = megabytes


@dataclass(frozen=True)
class Capabilities:
    pushes: bool = False
    """It sends replies. Otherwise its client collects them from the outbox."""
    sends_notices: bool = False
    """Its senders see only the chat, so a refusal or a command is answered there."""
    unread_per_sender: int | None = 10_000
    typing_seconds: float | None = None
    """How long a typing indicator lasts."""
    reply_window: float | None = None
    """Seconds after the customer's last message in which free text can be sent."""
    sends_late: bool = False
    """It has another way for a reply outside that window, such as a template. Otherwise such a reply fails."""
    buttons: float = 0
    """The most in one reply."""
    button_chars: float = inf
    file_bytes: float = inf
    picture_types: frozenset[str] = frozenset()
    picture_bytes: float = inf


@dataclass(frozen=True)
class TeamChat:
    """Where the team is alerted."""

    address: str
    remind_after: float


class Channel:
    """One agent's presence on a channel. As it stands, it is one whose caller accepts and collects in the process."""

    capabilities = Capabilities()
    allow: frozenset[str] | None = None
    """Sender and chat ids, or "*". None where the channel has checked its caller itself."""
    team_chat: TeamChat | None = None

    def __init__(self, name: str, agent: str) -> None:
        self.name = name
        self.agent = agent

    def dependency(self, job: str) -> str:
        """Its name where outages are shown. Each job is watched apart, since one can work while another does not."""
        return f"{self.name} {job}" if self.agent == "default" else f"{self.name} {job} for {self.agent}"

    async def connect(self) -> list[str]:
        """Make contact, and return what to tell whoever started the server. Raises Outage.

        It is called again after a send that went unanswered, to learn whether the channel is there at all.
        """
        return []

    async def receive(self, accept: Accept) -> None:
        """Poll for messages, or set a webhook. It runs in one process at a time, and again whenever it raises.

        A poll that found nothing also calls `accept`, which shows that an outage is over.
        """

    async def resume(self, accept: Accept, bookmark: Bookmark) -> None:
        """In place of `receive`, for a channel that can fetch what was written while midrun was away."""
        await self.receive(accept)

    async def offer_commands(self, notices: Notices) -> None:
        """Put the commands into the channel's menu. It runs once at the start, and again whenever it raises."""

    async def fetch(self, file: Attachment, files: Files) -> str | Content:
        """Store a message's file and return its name, or give its content if that was read ahead.

        Raises Outage, or MediaError if the file cannot be had.
        """
        raise MediaError("its channel has no files to fetch")

    def parts(self, outgoing: Outgoing) -> Sequence[Part]:
        """The sends that make up a reply: the same ones each time, since a restart goes on at the next."""
        raise NotImplementedError

    async def pace(self, address: str) -> None:
        """Wait until the channel's rate limits allow another send."""

    async def show_typing(self, address: str) -> None:
        """Raises Outage."""

    async def hide_typing(self, address: str) -> None:
        """For an indicator that would long outlast work which ends without a reply. Raises Outage."""

    async def is_admin(self, origin: Origin) -> bool:
        """Whether the sender runs the group."""
        return False

    async def check(self) -> list[Finding]:
        """Try the set-up for real, for `midrun doctor`."""
        return []

    async def close(self) -> None:
        pass


@dataclass(frozen=True)
class Services:
    """What a channel's HTTP routes may use."""

    accept: Accept
    store: Store
    default_agent: str
    stopping: asyncio.Event
    """Set, and every signal fired, when the server begins to stop: long polls and streams then end."""


class ChannelSettings(Section):
    """A channel's table in the settings. Its module imports nothing slow, since every command loads it."""

    title: ClassVar[str]
    account_key: ClassVar[str | None] = None
    """The key that switches it on, where each agent needs an account of its own. None: it serves every agent."""
    how_to_set_up: ClassVar[str] = ""

    def open(self, name: str, agent: str) -> Channel:
        raise NotImplementedError

    @staticmethod
    def routes(channels: Mapping[str, Any], services: Services) -> "APIRouter | None":
        """Its webhooks and other routes, for the channels that `open` made, by agent."""
        return None
