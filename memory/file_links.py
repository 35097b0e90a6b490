"""Who uses each stored file: sessions link to it, and whoever is about to link to it holds a claim."""

import time
from collections.abc import Iterable

from midrun.memory.database import Tx

CLAIM_SECONDS = 3600
"""An older claim was left by a crash."""


def link(tx: Tx, session_id: int, names: Iterable[str]) -> None:
    """Record that a session uses these files, so that erasing it can find them."""
    for name in names:
        tx.execute("INSERT INTO files VALUES (?, ?) ON CONFLICT DO NOTHING", session_id, name)


def is_linked(tx: Tx, name: str) -> bool:
    return bool(tx.execute("SELECT 1 FROM files WHERE name = ? LIMIT 1", name))


def claim(tx: Tx, name: str, claimant: str) -> None:
    lock(tx, name)
    tx.execute("INSERT INTO file_claims VALUES (?, ?, ?) ON CONFLICT DO NOTHING", name, claimant, time.time())


def release(tx: Tx, name: str, claimant: str) -> None:
    tx.execute("DELETE FROM file_claims WHERE name = ? AND claimant = ?", name, claimant)


def is_used(tx: Tx, name: str) -> bool:
    lock(tx, name)
    # Claims first: one is released only after its link has been committed.
    sql = "SELECT 1 FROM file_claims WHERE name = ? AND claimed_at > ? LIMIT 1"
    return bool(tx.execute(sql, name, time.time() - CLAIM_SECONDS)) or is_linked(tx, name)


def drop_old_claims(tx: Tx) -> None:
    tx.execute("DELETE FROM file_claims WHERE claimed_at < ?", time.time() - CLAIM_SECONDS)


def lock(tx: Tx, name: str) -> None:
    """Keep the file from being removed or claimed until the transaction ends. SQLite has one writer at a time."""
    if tx.dialect == "postgres":
        tx.execute("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", name)
