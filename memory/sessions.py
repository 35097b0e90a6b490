"""Sessions. Every change to a conversation is made while its session is locked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from midrun.memory import names, reasons, tallies
from midrun.memory.database import Job, Tx
from midrun.memory.table import Table
from midrun.memory.values import Item, Mode, SessionKey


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
    called_at: float = 0
    """When the latest reason was added."""
    dismissed_at: float = 0
    dismissed_through: int = 0
    """A person has said that messages up to this id need no answer."""
    wrote_at: float = 0
    """When the customer last wrote."""
    first_asked_at: float | None = None
    """When they first wrote that day, until they are answered."""
    needed_person: bool = False
    """On the day that they last wrote."""

    @property
    def reasons(self) -> list[str]:
        return (self.flag or "").splitlines()

    @property
    def full_key(self) -> SessionKey:
        return SessionKey(self.agent, self.mode, self.channel, self.key)


table = Table("sessions", Session)

EXPIRED = """active_at < ? AND run_id IS NULL AND (mode = 'test' OR (
    flagged_at IS NULL
    AND NOT EXISTS (SELECT 1 FROM approvals WHERE session_id = sessions.id AND state IN ('waiting', 'approved'))
    AND NOT EXISTS (SELECT 1 FROM inbox WHERE session_id = sessions.id AND state IN ('pending', 'ready')
                    AND passive = 0 AND inbox.id > parked_through)
    AND NOT EXISTS (SELECT 1 FROM outbox WHERE session_id = sessions.id AND state IN ('queued', 'sending')
                    AND queued_at > ?)))"""
"""Idle since a given moment, and with nothing owed to the customer. Its values are `expiry_bounds`."""
UNCOLLECTED_DAYS = 30
"""A visitor who has left may never fetch the last reply, which must not keep their data for ever."""

# A title comes with the first message: chats that only ever got a notice have none.
HAS_MESSAGES = "title != ''"
# Unindexed. Nearly all sessions have one mode, which a planner without statistics cannot know.
PLAIN_MODE = "mode || ''"

_BY_KEY = f"key = ? AND agent = ? AND {PLAIN_MODE} = ? AND channel = ?"


def find(tx: Tx, key: SessionKey) -> Session | None:
    return table.first(tx, _BY_KEY, key.key, key.agent, key.mode, key.channel)


def with_key(tx: Tx, key: str) -> list[Session]:
    return table.select(tx, "key = ? ORDER BY id", key)


def ensure(tx: Tx, key: SessionKey) -> int:
    return _lock_or_create(tx, key).id


def lock(tx: Tx, session_id: int) -> Session:
    """Hold the session for the rest of the transaction, so that it is neither changed nor erased."""
    if not (found := _lock_where(tx, "id = ?", session_id)):
        raise UnknownSession(session_id)
    return found[0]


def _lock_or_create(tx: Tx, key: SessionKey) -> Session:
    values = (key.key, key.agent, key.mode, key.channel)
    sql = "INSERT INTO sessions (key, agent, mode, channel) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING "
    while not (found := _lock_where(tx, _BY_KEY, *values)):
        if created := tx.execute(sql + table.columns, *values):
            return table.parse(created[0])
    return found[0]


def _lock_where(tx: Tx, where: str, *values: object) -> list[Session]:
    for_update = " FOR UPDATE" if tx.dialect == "postgres" else ""  # SQLite has one writer at a time
    return table.select(tx, where + for_update, *values)


@contextmanager
def locked(tx: Tx, which: int | SessionKey) -> Iterator[Session]:
    """Hold the session, and save the changes made to it. One that is named by its key is begun if need be."""
    session = _lock_or_create(tx, which) if isinstance(which, SessionKey) else lock(tx, which)
    before = vars(session).copy()
    yield session
    if session.mode == "live" and (session.flag or session.held_by or before["flag"]):
        _count_handoff(tx, Session(**before), session)
    if changes := {name: value for name, value in vars(session).items() if value != before[name]}:
        table.update(tx, session.id, **changes)
    tx.announce("session", session.id)


def _count_handoff(tx: Tx, before: Session, session: Session) -> None:
    was_with_agent = not (before.flag or before.held_by)
    kinds = {reasons.kind_of(each) for each in session.reasons} - {reasons.kind_of(each) for each in before.reasons}
    for kind in filter(None, {reasons.TAKEN_OVER} if was_with_agent and session.held_by else kinds):
        tallies.add(tx, session.channel, "reason", kind=kind)
    if before.flagged_at and not session.flagged_at:
        tallies.add_duration(tx, session.channel, "waiting", before.flagged_at)
    if (session.flag or session.held_by) and session.wrote_at and not session.needed_person:
        session.needed_person = True
        tallies.add(tx, session.channel, "with_person", at=session.wrote_at)


def record_message(tx: Tx, session: Session, item: Item) -> None:
    """Note who wrote, and when. It comes before `record_arrival`, since the title tells which names are known."""
    if item.role != "customer":
        return
    for name in {item.title or "", item.sender.name} - {session.title}:
        names.add(tx, session.id, name)
    if not (session.title or item.title or item.sender.name):
        names.add(tx, session.id, session.key)
    if item.addressed and not (item.command or item.edits):
        now = time.time()
        if session.mode == "live" and tallies.day_of(now) != tallies.day_of(session.wrote_at):
            session.first_asked_at, session.needed_person = now, False
            tallies.add(tx, session.channel, "conversations")
        session.wrote_at = now


def record_answer(tx: Tx, session: Session) -> None:
    if session.first_asked_at:
        tallies.add_duration(tx, session.channel, "first_answer", session.first_asked_at)
        session.first_asked_at = None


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
    if session.flag:
        addressed = (reasons.readdressed(each, operator or "a person") for each in session.reasons)
        session.flag = "\n".join(dict.fromkeys(addressed))


def release_all(tx: Tx, operator: str) -> None:
    """Put an operator's conversations back in the queue. No run is started, since no server may be there for it."""
    for held in table.select(tx, "held_by = ? ORDER BY id", operator):
        with suppress(UnknownSession), locked(tx, held.id) as session:
            if session.held_by == operator:
                set_holder(session, None)
                flag(tx, session, "Back in the queue: the operator who had it can no longer sign in.")


def set_summary(session: Session, summary: str, through: int) -> None:
    session.summary, session.context_after = summary, through


def record_alert(session: Session) -> float:
    session.alerted_at = time.time()
    return session.alerted_at


def flag(tx: Tx, session: Session, reason: str) -> None:
    """Ask for a person. The agent goes on answering until one takes over. Reasons add up."""
    if (reason := " ".join(reason.split())) not in session.reasons:
        session.flag, session.called_at = "\n".join([*session.reasons, reason]), time.time()
    session.flagged_at = session.flagged_at or time.time()
    tx.announce("flag", session.id)


def flag_only(tx: Tx, session: Session, reason: str) -> None:
    """The other reasons end, and the wait goes on."""
    session.flag = None
    flag(tx, session, reason)


def withdraw_flag(session: Session, beginning: str) -> None:
    """Take back the reasons that begin so."""
    if remaining := [reason for reason in session.reasons if not reason.startswith(beginning)]:
        session.flag = "\n".join(remaining)
    else:
        unflag(session)


def unflag(session: Session) -> None:
    session.flag = session.flagged_at = session.alerted_at = None


def dismiss(session: Session, through: int | None) -> None:
    unflag(session)
    session.dismissed_at, session.dismissed_through = time.time(), through or session.dismissed_through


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


def expiry_bounds(idle_since: float) -> list[float]:
    return [idle_since, time.time() - UNCOLLECTED_DAYS * 86400]


def expired(tx: Tx, moment: float, limit: int) -> list[int]:
    sql = f"SELECT id FROM sessions WHERE mode IN ('live', 'test') AND {EXPIRED} LIMIT ?"
    return [row[0] for row in tx.execute(sql, *expiry_bounds(moment), limit)]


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
