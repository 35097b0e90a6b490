"""Sessions. Every change to a conversation is made while its session is locked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from midrun.memory.database import Job, Tx
from midrun.memory.table import Table
from midrun.memory.values import Mode, SessionKey


class UnknownSession(Exception):
    """The session never existed, or has been erased."""


@dataclass
class Session:
    id: int
    agent: str
    mode: Mode
    channel: str
    key: str
    title: str
    address: str
    """Where the last message read came from."""
    max_messages: int | None
    """How many messages a run takes beyond its first. None: later messages do not affect a run at all."""
    epoch: int
    """Raised each time that a worker claims a run: the fencing token that every write of the run must match."""
    run_id: int | None
    last_run_id: int | None
    parked_through: int
    """Messages up to this id were unread at a stop, and start no run by themselves."""
    context_after: int
    """History up to this id is known to the model only through `summary`."""
    summary: str
    held_by: str | None
    flag: str | None
    """Why the conversation waits for a person: a line for each reason."""
    flagged_at: float | None
    alerted_at: float | None
    active_at: float

    @property
    def reasons(self) -> list[str]:
        return (self.flag or "").splitlines()

    @property
    def full_key(self) -> SessionKey:
        return SessionKey(self.agent, self.mode, self.channel, self.key)


table = Table("sessions", Session)

EXPIRED = """active_at < ? AND run_id IS NULL AND (mode = 'test' OR (
    flagged_at IS NULL
    AND NOT EXISTS (SELECT 1 FROM inbox WHERE session_id = sessions.id AND state IN ('pending', 'ready')
                    AND passive = 0 AND inbox.id > parked_through)
    AND NOT EXISTS (SELECT 1 FROM outbox WHERE session_id = sessions.id AND state IN ('queued', 'sending'))))"""
"""Idle since a given moment, and with nothing owed to the customer."""

_BY_KEY = "key = ? AND agent = ? AND mode = ? AND channel = ?"


def find(tx: Tx, key: SessionKey) -> Session | None:
    return table.first(tx, _BY_KEY, key.key, key.agent, key.mode, key.channel)


def with_key(tx: Tx, key: str) -> list[Session]:
    return table.select(tx, "key = ? ORDER BY id", key)


def ensure(tx: Tx, key: SessionKey) -> int:
    values = (key.key, key.agent, key.mode, key.channel)
    while not (found := tx.execute(f"SELECT id FROM sessions WHERE {_BY_KEY}", *values)):
        tx.execute(
            "INSERT INTO sessions (key, agent, mode, channel) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *values,
        )
    return int(found[0][0])


@contextmanager
def locked(tx: Tx, session_id: int) -> Iterator[Session]:
    """Hold the session for the rest of the transaction, and save the changes made to it."""
    lock = " FOR UPDATE" if tx.dialect == "postgres" else ""  # SQLite has one writer at a time
    found = table.select(tx, f"id = ?{lock}", session_id)
    if not found:
        raise UnknownSession(session_id)
    session = found[0]
    before = vars(session).copy()
    yield session
    if changes := {name: value for name, value in vars(session).items() if value != before[name]}:
        table.update(tx, session.id, **changes)
    tx.announce("session", session.id)


def record_arrival(session: Session, title: str | None, max_messages: int | None) -> None:
    session.title = title or session.title or session.key
    session.max_messages, session.active_at = max_messages, time.time()


def raise_epoch(session: Session) -> int:
    session.epoch += 1
    return session.epoch


def park_through(session: Session, message_id: int) -> None:
    session.parked_through = message_id


def set_holder(session: Session, operator: str | None) -> None:
    session.held_by = operator


def set_summary(session: Session, summary: str, through: int) -> None:
    session.summary, session.context_after = summary, through


def record_alert(session: Session) -> float:
    session.alerted_at = time.time()
    return session.alerted_at


def flag(tx: Tx, session: Session, reason: str) -> None:
    """Ask for a person. The agent goes on answering until one takes over. Reasons add up."""
    session.flag = "\n".join(dict.fromkeys([*session.reasons, " ".join(reason.split())]))
    session.flagged_at = session.flagged_at or time.time()
    tx.announce("flag", session.id)


def withdraw_flag(session: Session, beginning: str) -> None:
    """Take back the reasons that begin so."""
    if remaining := [reason for reason in session.reasons if not reason.startswith(beginning)]:
        session.flag = "\n".join(remaining)
    else:
        unflag(session)


def unflag(session: Session) -> None:
    session.flag = session.flagged_at = session.alerted_at = None


def flagged(tx: Tx) -> list[Session]:
    return table.select(tx, "mode = 'live' AND flagged_at IS NOT NULL ORDER BY flagged_at")


def unfinished_runs(tx: Tx) -> list[Job]:
    rows = tx.execute("SELECT run_id, id FROM sessions WHERE run_id IS NOT NULL ORDER BY run_id")
    return [Job("run", *row) for row in rows]


def is_busy(tx: Tx, session_id: int) -> bool:
    """Whether a run is active or an item is pending."""
    sql = """
        SELECT 1 FROM sessions WHERE id = ? AND (run_id IS NOT NULL OR EXISTS (
            SELECT 1 FROM inbox
            WHERE session_id = sessions.id AND state IN ('pending', 'ready') AND ready_at IS NULL))
    """
    return bool(tx.execute(sql, session_id))


def expired(tx: Tx, moment: float, limit: int) -> list[int]:
    sql = f"SELECT id FROM sessions WHERE mode IN ('live', 'test') AND {EXPIRED} LIMIT ?"
    return [row[0] for row in tx.execute(sql, moment, limit)]


def former_chat(tx: Tx, agent: str, channel: str, chat: str) -> str | None:
    sql = "SELECT former FROM moved_chats WHERE agent = ? AND channel = ? AND chat = ?"
    return next((str(row[0]) for row in tx.execute(sql, agent, channel, chat)), None)


def move_chat(tx: Tx, agent: str, channel: str, old: str, new: str) -> None:
    """Let a chat's sessions follow it to a new id. Their keys are the chat's id, or begin with it."""
    tx.execute("INSERT INTO moved_chats VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", agent, channel, new, old)
    near = table.select(tx, "key >= ? AND key < ? AND agent = ? AND channel = ?", old, f"{old}z", agent, channel)
    for session in near:
        chat, colon, rest = session.key.partition(":")
        moved = SessionKey(agent, session.mode, channel, new + colon + rest)
        if chat == old and not find(tx, moved):
            table.update(tx, session.id, key=moved.key)
