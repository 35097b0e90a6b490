"""Transcripts and image texts by file, so that no file is read twice. A recipe names how it was read."""

from midrun.memory import file_links
from midrun.memory.database import Tx


def get(tx: Tx, name: str, recipe: str) -> str | None:
    rows = tx.execute("SELECT body FROM readings WHERE name = ? AND recipe = ?", name, recipe)
    return str(rows[0][0]) if rows else None


def put(tx: Tx, name: str, recipe: str, body: str) -> None:
    tx.execute("INSERT INTO readings VALUES (?, ?, ?) ON CONFLICT DO NOTHING", name, recipe, body)


def put_if_linked(tx: Tx, name: str, recipe: str, body: str) -> None:
    """For the live store, where a conversation can be erased while its file is being read."""
    file_links.lock(tx, name)
    if file_links.is_linked(tx, name):
        put(tx, name, recipe, body)


def drop_unlinked(tx: Tx) -> bool:
    """Whether there were any."""
    return bool(
        tx.execute("DELETE FROM readings WHERE NOT EXISTS (SELECT 1 FROM files WHERE name = readings.name) RETURNING 1")
    )
