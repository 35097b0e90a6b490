"""Full-text search over messages."""

from memory.database import Tx
from memory.words import stems


def add(tx: Tx, message_id: int, text: str) -> None:
    if terms := dict.fromkeys(stems(text)):
        tx.execute("INSERT INTO search (rowid, stems) VALUES (?, ?)", message_id, " ".join(terms))


def remove(tx: Tx, message_id: int) -> None:
    tx.execute("DELETE FROM search WHERE rowid = ?", message_id)


def message_ids(tx: Tx, query: str, limit: int) -> list[int]:
    """The newest messages that hold every word of the query."""
    if not (terms := stems(query)[:32]):
        return []
    if tx.dialect == "sqlite":
        sql = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
        rows = tx.execute(sql, " ".join(f'"{term}"' for term in terms), limit)
    else:
        sql = "SELECT rowid FROM search WHERE string_to_array(stems, ' ') @> ?::text[] ORDER BY rowid DESC LIMIT ?"
        rows = tx.execute(sql, terms, limit)
    return [row[0] for row in rows]
