"""What has been vouched for about each sender of a session."""

import json
from typing import Any

from midrun.memory.database import Tx


def of_sender(tx: Tx, session_id: int, sender_id: str) -> dict[str, Any]:
    rows = tx.execute("SELECT facts FROM contexts WHERE session_id = ? AND sender_id = ?", session_id, sender_id)
    return dict(json.loads(rows[0][0])) if rows else {}


def merge(tx: Tx, session_id: int, sender_id: str, facts: dict[str, Any]) -> dict[str, Any]:
    """Add facts to those that are known, and return them all. A fact whose value is None is forgotten."""
    known = of_sender(tx, session_id, sender_id)
    merged = {name: value for name, value in (known | facts).items() if value is not None}
    if merged != known:
        sql = """INSERT INTO contexts VALUES (?, ?, ?)
                 ON CONFLICT (session_id, sender_id) DO UPDATE SET facts = excluded.facts"""
        tx.execute(sql, session_id, sender_id, json.dumps(merged))
    return merged
