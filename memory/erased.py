"""Hashes of the ids of erased messages, for as long as their channel may deliver them again."""

import hashlib
import time

from midrun.memory import inbox
from midrun.memory.database import Tx
from midrun.memory.values import Item

KEPT_SECONDS = 8 * 86400
"""Messengers repeat a request for up to seven days, and history is read back as far after downtime."""


def remember(tx: Tx, session_id: int) -> None:
    for message in inbox.table.select(tx, "session_id = ? AND accepted_at > ?", session_id, time.time() - KEPT_SECONDS):
        if message.item.sent_at:
            tx.execute("INSERT INTO erased VALUES (?, ?) ON CONFLICT DO NOTHING", _hash(message.item), time.time())


def has(tx: Tx, item: Item) -> bool:
    """Only a channel that says when a message was written delivers it late. Elsewhere an id may be used again."""
    return bool(item.sent_at and tx.execute("SELECT 1 FROM erased WHERE item_hash = ?", _hash(item)))


def forget_old(tx: Tx) -> None:
    tx.execute("DELETE FROM erased WHERE erased_at < ?", time.time() - KEPT_SECONDS)


def _hash(item: Item) -> str:
    return hashlib.sha256(ascii((item.id, item.sent_at)).encode()).hexdigest()
