"""What an operator had seen of a conversation when they acted, and what has happened in it since."""

import zlib
from dataclasses import astuple, dataclass

from midrun.memory import inbox, outbox, reasons, views
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Message

PATTERN = r"^\d{1,18}(\.\d{1,18}){3}$"
"""Of a state as text."""

_MOST_TOLD = 5
_QUOTE_CHARS = 200


@dataclass(frozen=True)
class Seen:
    message: int
    reply: int
    reasons: int
    holder: int
    """The ids of the newest two, and checksums of the other two."""

    def __str__(self) -> str:
        return ".".join(map(str, astuple(self)))

    @classmethod
    def parse(cls, text: str) -> "Seen":
        return cls(*map(int, text.split(".")))


@dataclass(frozen=True)
class Basis:
    """What an action rests on."""

    operator: str
    seen: Seen
    despite: Seen | None = None
    """The state that the operator was asked about, and chose to go on in."""


class Moved(Exception):
    """The operator has to be asked first."""

    def __init__(self, news: list[str], now: Seen) -> None:
        super().__init__("\n".join(news))
        self.now = now


def state(tx: Tx, session: Session) -> Seen:
    message, reply = (
        next(iter(views.added_since(tx, inbox.table, session.id, 0, 1)), None),
        outbox.last_of_session(tx, session.id),
    )
    checksums = (zlib.crc32(text.encode()) for text in ("\n".join(_causes(session)), session.held_by or ""))
    return Seen(message.id if message else 0, reply.id if reply else 0, *checksums)


def check(tx: Tx, session: Session, basis: Basis | None, *, holder_only: bool = False, warning: str = "") -> None:
    """Raises Moved if a colleague has the conversation, if it has news, or for a warning not yet given."""
    if basis is None:
        return
    now, news = state(tx, session), []
    if session.held_by not in (None, basis.operator) and not (basis.despite and basis.despite.holder == now.holder):
        news.append(f"{session.held_by} has this conversation.")
    if not holder_only:
        known = basis.despite or basis.seen
        news += _said_since(tx, session, known, basis.operator)
        news += [f"Flagged meanwhile: {cause}" for cause in _causes(session) if known.reasons != now.reasons]
    if warning and not basis.despite:
        news.append(warning)
    if news:
        raise Moved(news, now)


def written_since(tx: Tx, session: Session, seen: Seen) -> list[Message]:
    """The customer's newer messages and edits that call for an answer, newest first."""
    newer = views.added_since(tx, inbox.table, session.id, seen.message)
    return [each for each in newer if _calls_for_answer(each)]


def _calls_for_answer(message: Message) -> bool:
    item = message.item
    is_overheard = message.passive and not item.addressed
    return item.role == "customer" and not (item.command or item.amends_only or item.deleted or is_overheard)


def _said_since(tx: Tx, session: Session, seen: Seen, operator: str) -> list[str]:
    """The last few of each side, so that a customer's burst cannot hide a colleague's reply."""
    written = [(each.accepted_at, _of_message(each)) for each in written_since(tx, session, seen)]
    replied = [
        (each.created_at, f"{each.body.author or 'The agent'} replied: {_quoted(each.body.words)}")
        for each in views.added_since(tx, outbox.table, session.id, seen.reply)
        if each.body.kind in ("answer", "operator") and each.body.author != operator and each.state != "cancelled"
    ]
    told = written[:_MOST_TOLD] + replied[:_MOST_TOLD]
    return ["There is more before this:"] * (len(told) < len(written + replied)) + [line for _, line in sorted(told)]


def _of_message(message: Message) -> str:
    item = message.item
    did = "edited a message" if item.edits else "wrote" if message.words else "sent a file"
    return f"{item.sender.name or 'The customer'} {did}" + (f": {_quoted(message.words)}" if message.words else ".")


def _quoted(text: str) -> str:
    return f"“{' '.join(text[:_QUOTE_CHARS].split())}{'…' * (len(text) > _QUOTE_CHARS)}”"


def _causes(session: Session) -> list[str]:
    return [reason for reason in session.reasons if not reasons.only_waits(reason)]
