"""How far each operator has read in a conversation, and who is looking at it or typing in it now."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from midrun.memory import sessions
from midrun.memory.database import Tx
from midrun.memory.table import marks

VIEWING_SECONDS, TYPING_SECONDS = 25, 8
"""A page renews each well before it ends."""

Doing = Literal["viewing", "typing", "leaving"]


class Visitor(NamedTuple):
    name: str
    is_typing: bool


def record(tx: Tx, session_id: int, operator: str, doing: Doing, read_through: int) -> None:
    sessions.lock(tx, session_id)
    before, now = _state(tx, session_id, operator), time.time()
    sql = """INSERT INTO visits VALUES (?, ?, ?, ?, ?) ON CONFLICT (session_id, operator) DO UPDATE SET
             read_through = excluded.read_through,
             viewing_until = excluded.viewing_until, typing_until = excluded.typing_until"""
    viewing_until = 0.0 if doing == "leaving" else now + VIEWING_SECONDS
    typing_until = now + TYPING_SECONDS if doing == "typing" else 0.0
    tx.execute(sql, session_id, operator, max(read_through, before[0]), viewing_until, typing_until)
    if _state(tx, session_id, operator) != before:
        tx.announce("session", session_id)


def present(tx: Tx, session_ids: Sequence[int], but: str) -> dict[int, list[Visitor]]:
    sql = f"""SELECT session_id, operator, typing_until FROM visits
              WHERE session_id IN ({marks(session_ids)}) AND viewing_until > ? AND operator != ? ORDER BY operator"""
    found, now = defaultdict(list), time.time()
    for session_id, name, typing_until in tx.execute(sql, *session_ids, now, but):
        found[session_id].append(Visitor(name, typing_until > now))
    return found


def read_through(tx: Tx, session_ids: Sequence[int], operator: str) -> dict[int, int]:
    """The last message that the operator has seen in each."""
    sql = f"SELECT session_id, read_through FROM visits WHERE session_id IN ({marks(session_ids)}) AND operator = ?"
    return dict(tx.execute(sql, *session_ids, operator))


def _state(tx: Tx, session_id: int, operator: str) -> tuple[int, bool, bool]:
    sql = "SELECT read_through, viewing_until, typing_until FROM visits WHERE session_id = ? AND operator = ?"
    through, viewing_until, typing_until = next(iter(tx.execute(sql, session_id, operator)), (0, 0, 0))
    return through, viewing_until > time.time(), typing_until > time.time()
