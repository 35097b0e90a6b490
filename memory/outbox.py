"""Committed replies, on their way to a channel.

Replies to one address share a mailbox, which numbers them from 1 and delivers them in order. The
count outlives erasure, so that a client that polls for numbers after its last one misses nothing.
"""

import hashlib
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from midrun.memory import file_links, search, sessions
from midrun.memory.database import Tx, repeatable
from midrun.memory.sessions import Session
from midrun.memory.table import Table
from midrun.memory.values import Attachment, Mode

ReplyState = Literal["queued", "sending", "sent", "uncertain", "failed", "cancelled"]


@dataclass(frozen=True)
class Body:
    text: str
    kind: Literal["answer", "notice", "operator", "alert", "notification"] = "answer"
    """An alert is about its session, and goes to the team's chat."""
    author: str = ""
    files: tuple[Attachment, ...] = ()
    buttons: tuple[str, ...] = ()
    """Quick replies, by their labels."""
    answers: str | None = None
    """The ref of the last message that the agent read."""
    item_id: str | None = None
    """For an operator's reply or a notification: the message that stands for it in history."""
    approval: int | None = None
    """For an alert: the approval that its buttons decide."""
    trace: str | None = None
    """The W3C traceparent of the run that wrote it, where spans are recorded."""

    @property
    def words(self) -> str:
        """What a quote of it says."""
        return self.text or ", ".join(file.name for file in self.files)

    @property
    def is_markdown(self) -> bool:
        """Only the agent writes it: an operator's asterisks, or a name in a notice, stay as they are."""
        return self.kind == "answer"

    def with_buttons_as_list(self) -> "Body":
        if not self.buttons:
            return self
        choices = "\n".join(f"{number}. {label}" for number, label in enumerate(self.buttons, 1))
        return replace(self, text=f"{self.text}\n\n{choices}".lstrip(), buttons=())


@dataclass(frozen=True)
class Reply:
    id: int
    session_id: int
    run_id: int | None
    mailbox: str
    number: int
    address: str
    body: Body
    state: ReplyState
    parts_sent: int
    attempts: int
    """Sends of the current part that may have reached the other side."""
    error: str | None
    created_at: float
    queued_at: float


table = Table("outbox", Reply)

_UNSENT = "state IN ('queued', 'sending')"


def route(agent: str, mode: Mode, channel: str) -> str:
    return f"{agent}/{mode}/{channel}"


def mailbox(agent: str, mode: Mode, channel: str, address: str) -> str:
    return f"{route(agent, mode, channel)}/{hashlib.sha256(address.encode()).hexdigest()[:32]}"


def route_of(name: str) -> str:
    return name.rpartition("/")[0]


def next_number(tx: Tx, name: str) -> int:
    sql = """INSERT INTO mailboxes VALUES (?, 1)
             ON CONFLICT (mailbox) DO UPDATE SET last_number = mailboxes.last_number + 1 RETURNING last_number"""
    return int(tx.execute(sql, name)[0][0])


def add(tx: Tx, session: Session, address: str, body: Body, run_id: int | None = None) -> int:
    name = mailbox(session.agent, session.mode, session.channel, address)
    number = next_number(tx, name)
    file_links.link(tx, session.id, [file.identity for file in body.files])
    session.active_at = now = time.time()
    tx.announce("reply", name)
    reply_id = table.insert(
        tx,
        session_id=session.id,
        run_id=run_id,
        mailbox=name,
        number=number,
        address=address,
        body=body,
        created_at=now,
        queued_at=now,
    )
    if body.kind in ("answer", "operator"):
        sessions.record_answer(tx, session)
    if body.kind == "answer":  # A person's reply is found as the message that stands for it.
        search.add(tx, reply_id, body.words, "outbox")
    return reply_id


def by_number(tx: Tx, session: Session, address: str, number: int) -> Reply | None:
    name = mailbox(session.agent, session.mode, session.channel, address)
    return table.first(tx, "mailbox = ? AND number = ?", name, number)


def by_part(tx: Tx, route: str, ref: str) -> Reply | None:
    """The reply that a part belongs to, by the channel's own id for that part."""
    return table.first(tx, "id = (SELECT reply_id FROM sent_parts WHERE route = ? AND ref = ?)", route, ref)


def last_of_session(tx: Tx, session_id: int) -> Reply | None:
    return table.first(tx, "session_id = ? ORDER BY id DESC", session_id)


def newest(tx: Tx, session: Session, address: str, limit: int = 1) -> list[Reply]:
    name = mailbox(session.agent, session.mode, session.channel, address)
    return table.select(tx, "mailbox = ? ORDER BY number DESC LIMIT ?", name, limit)


def after(tx: Tx, name: str, number: int, limit: int = 500) -> list[Reply]:
    where = "mailbox = ? AND number > ? AND state != 'cancelled' ORDER BY number LIMIT ?"
    return table.select(tx, where, name, number, limit)


@repeatable
def collect(tx: Tx, name: str, number: int) -> list[Reply]:
    """Hand replies to a client that polls for them: that is their delivery."""
    replies = after(tx, name, number)
    return [each for each in replies if each.state != "queued" or _update(tx, each, "queued", state="sent")]


def next_unsent(tx: Tx, name: str) -> Reply | None:
    return table.first(tx, f"mailbox = ? AND {_UNSENT} ORDER BY number", name)


def unsent_mailboxes(tx: Tx) -> list[str]:
    return [row[0] for row in tx.execute(f"SELECT DISTINCT mailbox FROM outbox WHERE {_UNSENT}")]


def unsent_by_route(tx: Tx) -> Counter[str]:
    return Counter(route_of(row[0]) for row in tx.execute(f"SELECT mailbox FROM outbox WHERE {_UNSENT}"))


def not_begun(tx: Tx, session_id: int) -> list[Reply]:
    return table.select(tx, "session_id = ? AND state = 'queued' AND parts_sent = 0 AND attempts = 0", session_id)


def begin_part(tx: Tx, reply: Reply) -> bool:
    """False if the reply has been cancelled meanwhile."""
    return _update(tx, reply, reply.state, state="sending", attempts=reply.attempts + 1)


def finish_part(tx: Tx, reply: Reply, ref: str | None, *, is_last: bool, doubt: str | None) -> None:
    """`doubt` says why this part or an earlier one may not have arrived."""
    state = "sending" if not is_last else "uncertain" if doubt else "sent"
    if _update(tx, reply, "sending", state=state, parts_sent=reply.parts_sent + 1, attempts=0, error=doubt) and ref:
        # An agent's new bot can repeat the ids of its old one.
        sql = """INSERT INTO sent_parts VALUES (?, ?, ?, ?) ON CONFLICT (route, ref)
                 DO UPDATE SET reply_id = excluded.reply_id, session_id = excluded.session_id"""
        tx.execute(sql, route_of(reply.mailbox), ref, reply.id, reply.session_id)


def requeue(tx: Tx, reply: Reply) -> None:
    """The part that was begun did not go out."""
    _update(tx, reply, "sending", state="queued", attempts=reply.attempts)


def readdress(tx: Tx, reply: Reply, address: str) -> None:
    """The part that was begun did not go out, since its chat has moved."""
    _update(tx, reply, "sending", state="queued", attempts=reply.attempts, address=address)


def fail(tx: Tx, reply: Reply, cause: str) -> bool:
    return any(_update(tx, reply, state, state="failed", error=cause) for state in ("sending", "queued"))


def fail_late(tx: Tx, reply: Reply, cause: str) -> bool:
    """The channel took it, and then could not deliver it. A retry sends all of it again."""
    states: tuple[ReplyState, ...] = ("sent", "uncertain", "sending")
    return any(_update(tx, reply, state, state="failed", error=cause, parts_sent=0) for state in states)


def is_answered_since(tx: Tx, reply: Reply) -> bool:
    later = table.select(
        tx, "mailbox = ? AND number > ? AND state != 'cancelled' LIMIT 20", reply.mailbox, reply.number
    )
    return len(later) == 20 or any(each.body.kind in ("answer", "operator") for each in later)


def cancel(tx: Tx, reply: Reply) -> bool:
    """False if sending has begun."""
    return _update(tx, reply, "queued", state="cancelled")


def retry(tx: Tx, reply: Reply) -> bool:
    """False unless it had failed, or was uncertain."""
    if reply.state not in ("failed", "uncertain"):
        return False
    tx.announce("reply", reply.mailbox)
    sent = reply.parts_sent if reply.state == "failed" else 0
    return _update(
        tx, reply, reply.state, state="queued", parts_sent=sent, attempts=0, error=None, queued_at=time.time()
    )


def _update(tx: Tx, reply: Reply, expected: ReplyState, /, **changes: str | float | None) -> bool:
    """Compare and set: False if another transaction has changed the state that the caller saw."""
    columns = ", ".join(f"{name} = ?" for name in changes)
    sql = f"UPDATE outbox SET {columns} WHERE id = ? AND state = ? RETURNING id"
    tx.announce("session", reply.session_id)
    return bool(tx.execute(sql, *changes.values(), reply.id, expected))
