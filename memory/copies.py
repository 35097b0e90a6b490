"""Copies of stored files in another format. A copy belongs to its original's sessions, and is erased with them."""

from midrun.memory import file_links, reading_cache, sessions
from midrun.memory.database import Tx


def find(tx: Tx, original: str, recipe: str) -> str | None:
    copy = reading_cache.get(tx, original, recipe)
    return copy if copy and file_links.is_linked(tx, copy) else None


def keep(tx: Tx, original: str, recipe: str, copy: str) -> None:
    """Nothing is kept if the original was erased while the copy was being made."""
    kept = False
    for (session_id,) in tx.execute("SELECT session_id FROM files WHERE name = ? ORDER BY session_id", original):
        try:
            with sessions.locked(tx, session_id):
                file_links.link(tx, session_id, [copy])
        except sessions.UnknownSession:
            continue
        kept = True
    if kept:
        tx.execute("DELETE FROM readings WHERE name = ? AND recipe = ?", original, recipe)
        reading_cache.put(tx, original, recipe, copy)
