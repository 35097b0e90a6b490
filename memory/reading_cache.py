"""Transcripts and image texts by file, so that no file is read twice. A recipe names how it was read."""

from midrun.memory.database import Tx


def get(tx: Tx, name: str, recipe: str) -> str | None:
    rows = tx.execute("SELECT body FROM readings WHERE name = ? AND recipe = ?", name, recipe)
    return str(rows[0][0]) if rows else None


def put(tx: Tx, name: str, recipe: str, body: str) -> None:
    tx.execute("INSERT INTO readings VALUES (?, ?, ?) ON CONFLICT DO NOTHING", name, recipe, body)
