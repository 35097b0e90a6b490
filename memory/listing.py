"""The team's queue: lists of conversations, each with what its row shows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from midrun.memory import inbox, outbox, sessions, visits
from midrun.memory.database import Tx
from midrun.memory.outbox import Reply
from midrun.memory.sessions import HAS_MESSAGES, PLAIN_MODE, Session
from midrun.memory.table import marks
from midrun.memory.values import Message, Mode
from midrun.memory.visits import Visitor

Queue = Literal["all", "waiting", "mine", "approvals"]
COUNTED: tuple[Queue, ...] = ("waiting", "mine", "approvals")

DELAYED_AFTER = 10
"""Seconds after which a reply that has not gone out is marked."""

_AWAITS_APPROVAL = (
    "id IN (SELECT session_id FROM approvals WHERE state IN ('waiting', 'approved') AND state = 'waiting')"
)
# Inside a JSON string every quote is escaped, so this matches nothing that a person wrote.
_ALERT = '%"kind":"alert"%'


@dataclass(frozen=True)
class Selection:
    """Which conversations a list is of, and who is looking."""

    operator: str
    mode: Mode | None = "live"
    channel: str | None = None
    agent: str | None = None

    def where(self, queue: Queue = "all") -> tuple[str, list[object]]:
        wanted = {
            PLAIN_MODE if queue == "approvals" else "mode": self.mode,
            "channel": self.channel,
            "agent": self.agent,
        }
        wanted["held_by"] = self.operator if queue == "mine" else None
        given = {name: value for name, value in wanted.items() if value}
        more = {"waiting": "flagged_at IS NOT NULL", "approvals": _AWAITS_APPROVAL}.get(queue, "TRUE")
        return " AND ".join([*(f"{name} = ?" for name in given), more]), [*given.values()]


@dataclass(frozen=True)
class Listed:
    session: Session
    message: Message | None
    reply: Reply | None
    """The newest of each."""
    unread: bool = False
    undelivered: bool = False
    """One of its replies failed, or may not have arrived."""
    awaits_approval: bool = False
    visitors: list[Visitor] = field(default_factory=list)

    @property
    def is_delayed(self) -> bool:
        reply = self.reply
        return bool(reply and reply.state in ("queued", "sending") and time.time() - reply.queued_at > DELAYED_AFTER)


class Call(NamedTuple):
    """Something that asks for an operator."""

    at: float
    session_id: int
    title: str
    text: str


def listing(tx: Tx, selection: Selection, queue: Queue, limit: int, skip: int = 0) -> list[Listed]:
    """Conversations that wait for a person, longest first, and then the others, newest first."""
    where, values = selection.where(queue)
    flagged, page = f"{where} AND flagged_at IS NOT NULL", "LIMIT ? OFFSET ?"
    found = sessions.table.select(tx, f"{flagged} ORDER BY flagged_at {page}", *values, limit, skip)
    if queue != "waiting" and len(found) < limit:
        skip = 0 if found or not skip else max(skip - _count(tx, flagged, values), 0)
        others = f"{where} AND flagged_at IS NULL AND {HAS_MESSAGES} ORDER BY active_at DESC {page}"
        found += sessions.table.select(tx, others, *values, limit - len(found), skip)
    return described(tx, found, selection.operator)


def described(tx: Tx, found: Sequence[Session], operator: str) -> list[Listed]:
    """With one query for each fact, however many rows there are."""
    ids = [each.id for each in found]
    among = f"IN ({marks(ids)})"
    newest = f"""id IN (SELECT (SELECT id FROM {{}} WHERE session_id = sessions.id AND {{}} ORDER BY id DESC LIMIT 1)
                        FROM sessions WHERE id {among})"""
    messages = {
        each.session_id: each for each in inbox.table.select(tx, newest.format("inbox", "state != 'applied'"), *ids)
    }
    went_out = newest.format("outbox", "state != 'cancelled' AND body NOT LIKE ?")
    replies = {each.session_id: each for each in outbox.table.select(tx, went_out, _ALERT, *ids)}
    undelivered = with_undelivered(tx, ids)
    approving = {row[0] for row in tx.execute(f"SELECT id FROM sessions WHERE id {among} AND {_AWAITS_APPROVAL}", *ids)}
    read, present = visits.read_through(tx, ids, operator), visits.present(tx, ids, operator)
    return [
        Listed(
            session,
            message := messages.get(session.id),
            replies.get(session.id),
            unread=bool(message and message.id > read.get(session.id, 0) and not _is_by(operator, message)),
            undelivered=session.id in undelivered,
            awaits_approval=session.id in approving,
            visitors=present[session.id],
        )
        for session in found
    ]


def with_undelivered(tx: Tx, session_ids: Sequence[int]) -> set[int]:
    """Those with a reply that failed or is uncertain, which nobody has dismissed."""
    sql = f"""SELECT session_id FROM outbox JOIN sessions ON sessions.id = session_id
              WHERE session_id IN ({marks(session_ids)}) AND state IN ('failed', 'uncertain')
              AND queued_at > dismissed_at AND body NOT LIKE ?"""
    return {row[0] for row in tx.execute(sql, *session_ids, _ALERT)}


def count(tx: Tx, selection: Selection, queue: Queue) -> int:
    return _count(tx, *selection.where(queue))


def calls(tx: Tx, operator: str) -> tuple[int, Call | None]:
    """How many live conversations ask for this operator or for anybody, and the latest call among them."""
    # Whoever answers from outside the console hears nothing from it, so their conversations ask for anybody.
    theirs = "(held_by IS NULL OR held_by = ? OR held_by NOT IN (SELECT name FROM operators))"
    sql = f"SELECT called_at, id FROM sessions WHERE mode = 'live' AND flagged_at IS NOT NULL AND {theirs}"
    flagged = tx.execute(sql, operator)
    sql = f"""SELECT created_at, session_id, tool FROM approvals JOIN sessions ON sessions.id = session_id
              WHERE state IN ('waiting', 'approved') AND state = 'waiting' AND {PLAIN_MODE} = 'live' AND {theirs}"""
    if not (found := flagged + tx.execute(sql, operator)):
        return 0, None
    at, session_id, *tool = max(found)
    session = sessions.table.get(tx, session_id)
    assert session
    text = f"{tool[0]} waits for approval." if tool else session.reasons[-1]
    return len({row[1] for row in found}), Call(at, session_id, session.title, text)


def _count(tx: Tx, where: str, values: list[object]) -> int:
    return int(tx.execute(f"SELECT count(*) FROM sessions WHERE {where}", *values)[0][0])


def _is_by(operator: str, message: Message) -> bool:
    return message.item.role == "team" and message.item.sender.name == operator
