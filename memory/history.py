"""What a session's runs have read, done and answered, in order."""

import time
from dataclasses import replace

from midrun.memory import inbox, outbox
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.table import dump, load
from midrun.memory.values import Answer, Entry, Message, Step

QUOTE_CHARS = 1000


def read_message(
    tx: Tx, session: Session, message: Message, run_id: int | None = None, *, joined: bool = False
) -> Entry:
    """Move a ready message from the inbox into history."""
    item = message.item
    if item.reply_to and not item.quote:
        # Looked up only now, when a quoted voice note is sure to have its transcript.
        item = replace(item, quote=_quoted(tx, session, item.address, item.reply_to)[:QUOTE_CHARS])
        inbox.table.update(tx, message.id, item=item)
    inbox.table.update(tx, message.id, state="read", run_id=run_id, joined=joined, read_at=time.time())
    entry_id = _insert(tx, session.id, run_id, "message", message_id=message.id)
    if item.command == "new":
        session.context_after, session.summary = entry_id, ""
    if not message.passive:
        session.address = item.address
    return Entry(entry_id, run_id, replace(message, item=item, state="read", run_id=run_id, joined=joined))


def _quoted(tx: Tx, session: Session, address: str, name: str) -> str:
    if message := inbox.latest_version(tx, session.id, name):
        return message.words
    reply = outbox.by_part(tx, outbox.route(session.agent, session.mode, session.channel), name)
    if reply is None and name.isdecimal() and len(name) < 10:
        reply = outbox.by_number(tx, session, address, int(name))
    return reply.body.words if reply else ""


def add(tx: Tx, session_id: int, run_id: int, value: Step | Answer) -> int:
    return _insert(tx, session_id, run_id, "step" if isinstance(value, Step) else "answer", body=dump(value))


def update_step(tx: Tx, entry_id: int, step: Step) -> None:
    tx.execute("UPDATE history SET body = ? WHERE id = ?", dump(step), entry_id)


def _insert(
    tx: Tx,
    session_id: int,
    run_id: int | None,
    kind: str,
    message_id: int | None = None,
    body: str | None = None,
) -> int:
    sql = "INSERT INTO history (session_id, run_id, kind, message_id, body) VALUES (?, ?, ?, ?, ?) RETURNING id"
    return int(tx.execute(sql, session_id, run_id, kind, message_id, body)[0][0])


def entries(
    tx: Tx,
    session_id: int,
    after: int = 0,
    through: int | None = None,
    limit: int = 2**31,
    hidden: bool = False,
) -> list[Entry]:
    """The last `limit` entries of a stretch of history, oldest first."""
    sql = f"""
        SELECT history.id, history.run_id, kind, body, {inbox.table.columns}
        FROM history LEFT JOIN inbox ON inbox.id = message_id
        WHERE history.session_id = ? AND history.id > ? AND history.id <= ? AND hidden <= ?
        ORDER BY history.id DESC LIMIT ?
    """
    found = []
    for entry_id, run_id, kind, body, *message in tx.execute(
        sql, session_id, after, through or 2**62, int(hidden), limit
    ):
        value: Message | Step | Answer
        if kind == "message":
            value = inbox.table.parse(tuple(message))
        else:
            value = load(Step, body) if kind == "step" else load(Answer, body)
        found.append(Entry(entry_id, run_id, value))
    return found[::-1]


def last_id(tx: Tx, session_id: int) -> int:
    return int(tx.execute("SELECT max(id) FROM history WHERE session_id = ?", session_id)[0][0] or 0)


def hide(tx: Tx, entry_id: int) -> None:
    """Keep an entry on record, but out of what the model is shown."""
    tx.execute("UPDATE history SET hidden = 1 WHERE id = ?", entry_id)


def hide_agent_since(tx: Tx, session_id: int, after: int) -> None:
    tx.execute(
        "UPDATE history SET hidden = 1 WHERE session_id = ? AND id > ? AND kind != 'message'",
        session_id,
        after,
    )
