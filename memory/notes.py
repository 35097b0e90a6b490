"""The team's private notes on a conversation. No customer and no model sees one."""

import time
import uuid
from dataclasses import dataclass

from midrun.memory import search, sessions
from midrun.memory.database import Tx
from midrun.memory.table import Table


@dataclass(frozen=True)
class PrivateNote:
    id: int
    session_id: int
    author: str
    text: str
    created_at: float


table = Table("notes", PrivateNote)


def add(tx: Tx, session_id: int, author: str, text: str, once: str | None = None) -> None:
    """Of notes with the same `once`, only the first is kept."""
    once = once or uuid.uuid4().hex
    with sessions.locked(tx, session_id):
        if not table.first(tx, "session_id = ? AND once = ?", session_id, once):
            note_id = table.insert(
                tx, session_id=session_id, once=once, author=author, text=text, created_at=time.time()
            )
            search.add(tx, note_id, text, "notes")
