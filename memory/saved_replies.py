"""Replies that the team keeps at hand, each under a short name."""

from midrun.memory.database import Tx

MOST = 500


def by_name(tx: Tx) -> dict[str, str]:
    return dict(sorted(tx.execute("SELECT name, text FROM saved_replies"), key=lambda row: row[0].casefold()))


def save(tx: Tx, name: str, text: str) -> bool:
    """False if there is no room for another."""
    if tx.execute("SELECT count(*) FROM saved_replies WHERE name != ?", name)[0][0] >= MOST:
        return False
    sql = "INSERT INTO saved_replies VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET text = excluded.text"
    tx.execute(sql, name, text)
    return True


def remove(tx: Tx, name: str) -> bool:
    return bool(tx.execute("DELETE FROM saved_replies WHERE name = ? RETURNING name", name))
