"""A conversation as its customer knows it: what they wrote, and what was sent to them."""

import heapq
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from midrun.memory import inbox, outbox, sessions
from midrun.memory.database import Tx
from midrun.memory.outbox import Reply
from midrun.memory.sessions import Session
from midrun.memory.values import Message, SessionKey


class Before(NamedTuple):
    """Where a page ends: before this message's id, and before this reply's number."""

    message: int = 2**62
    reply: int = 2**62


@dataclass(frozen=True)
class Page:
    entries: list[Message | Reply]
    """Oldest first."""
    earlier: Before | None


def page(tx: Tx, session: Session, address: str, before: Before, size: int) -> Page:
    mailbox = outbox.mailbox(session.agent, session.mode, session.channel, address)
    where = "mailbox = ? AND number < ? AND state != 'cancelled' ORDER BY number DESC LIMIT ?"
    replies: list[Message | Reply] = [*outbox.table.select(tx, where, mailbox, before.reply, size + 1)]
    messages = inbox.newest(tx, session.id, size + 1, before.message)
    newest = list(islice(heapq.merge(replies, messages, key=moment_of, reverse=True), size))
    earlier = Before(
        min((each.id for each in newest if isinstance(each, Message)), default=before.message),
        min((each.number for each in newest if isinstance(each, Reply)), default=before.reply),
    )
    # The team's messages in history stand for replies, or are not meant for the customer.
    known = [each for each in newest[::-1] if isinstance(each, Reply) or each.item.role == "customer"]
    return Page(known, earlier if len(messages) + len(replies) > size else None)


def sessions_under(tx: Tx, prefix: SessionKey) -> list[Session]:
    """Those whose key begins so, and goes on in hexadecimal digits. The most recently active come first."""
    where = "key >= ? AND key < ? AND agent = ? AND mode = ? AND channel = ?"
    found = sessions.table.select(tx, where, prefix.key, f"{prefix.key}z", prefix.agent, prefix.mode, prefix.channel)
    return sorted(found, key=lambda session: -session.active_at)  # In SQL, this would walk through every session.


def moment_of(entry: Message | Reply) -> float:
    return entry.created_at if isinstance(entry, Reply) else entry.accepted_at
