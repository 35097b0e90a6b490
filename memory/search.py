"""Full-text search over messages, replies and notes. Each has an index of its own, by its rows' ids."""

from typing import Literal

from midrun.memory.database import Tx
from midrun.memory.words import index_terms, query_terms

Source = Literal["inbox", "outbox", "notes"]

INDEXES: dict[Source, str] = {"inbox": "search", "outbox": "outbox_search", "notes": "notes_search"}
RECENT_ROWS = 10_000
ENOUGH = 200


def add(tx: Tx, row_id: int, text: str, source: Source = "inbox") -> None:
    if tx.is_searched and (terms := index_terms(text)):
        tx.execute(f"INSERT INTO {INDEXES[source]} (rowid, stems) VALUES (?, ?)", row_id, " ".join(terms))


def remove(tx: Tx, row_id: int, source: Source = "inbox") -> None:
    tx.execute(f"DELETE FROM {INDEXES[source]} WHERE rowid = ?", row_id)


def remove_session(tx: Tx, session_id: int) -> None:
    for source, index in INDEXES.items():
        tx.execute(f"DELETE FROM {index} WHERE rowid IN (SELECT id FROM {source} WHERE session_id = ?)", session_id)


def message_ids(tx: Tx, query: str, limit: int, source: Source = "inbox", before: int = 2**62) -> list[int]:
    """The newest rows that hold every word of the query. There may be more if at least `ENOUGH` are returned."""
    if not (words := query_terms(query)):
        return []
    index, newest = INDEXES[source], "ORDER BY rowid DESC LIMIT ?"
    if tx.dialect == "sqlite":
        match = " AND ".join("(" + " OR ".join(f'"{term}"' for term in terms) + ")" for terms in words)
        rows = tx.execute(
            f"SELECT rowid FROM {index} WHERE {index} MATCH ? AND rowid < ? {newest}", match, before, limit
        )
    else:
        # Left to itself, the planner reads every row, newest first, to find a rare word. So common
        # words are looked for among the newest rows, and the others through the index.
        matches = " AND ".join(["string_to_array(stems, ' ') && ?::text[]"] * len(words))
        sql = f"SELECT rowid FROM (SELECT * FROM {index} WHERE rowid < ? {newest}) recent WHERE {matches} {newest}"
        if len(rows := tx.execute(sql, before, RECENT_ROWS, *words, limit)) < min(limit, ENOUGH):
            hits = f"WITH hits AS MATERIALIZED (SELECT rowid FROM {index} WHERE {matches})"
            rows = tx.execute(f"{hits} SELECT * FROM hits WHERE rowid < ? {newest}", *words, before, limit)
    return [row[0] for row in rows]
