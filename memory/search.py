"""Full-text search over messages."""

from midrun.memory.database import Tx
from midrun.memory.words import stems

RECENT_ROWS = 30_000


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
        # Left to itself, the planner reads every row, newest first, to find a rare word. So common
        # words are looked for among the newest rows, and the others through the index.
        matches, newest = "string_to_array(stems, ' ') @> ?::text[]", "ORDER BY rowid DESC LIMIT ?"
        sql = f"SELECT rowid FROM (SELECT * FROM search {newest}) recent WHERE {matches} {newest}"
        if len(rows := tx.execute(sql, RECENT_ROWS, terms, limit)) < limit:
            sql = f"WITH hits AS MATERIALIZED (SELECT rowid FROM search WHERE {matches}) SELECT * FROM hits {newest}"
            rows = tx.execute(sql, terms, limit)
    return [row[0] for row in rows]
