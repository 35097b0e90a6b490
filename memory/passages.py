"""A full-text index of knowledge passages, held in memory."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

import sqlite_utils

from midrun.memory.words import stems


@dataclass(frozen=True)
class Passage:
    source: str
    heading: str
    text: str


class PassageIndex:
    """For one thread at a time."""

    def __init__(self) -> None:
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        self._db = sqlite_utils.Database(connection, execute_plugins=False)
        self._table = self._db.table("passages")
        self._table.create(dict.fromkeys(["source", "heading", "text", "heading_stems", "text_stems"], str))
        self._table.create_index(["source"])
        self._table.enable_fts(["heading_stems", "text_stems"], create_triggers=True)

    def replace(self, source: str, passages: Iterable[Passage]) -> None:
        rows = [
            (source, each.heading, each.text, " ".join(stems(each.heading)), " ".join(stems(each.text)))
            for each in passages
        ]
        with self._db.conn:
            self._db.conn.execute("DELETE FROM passages WHERE source = ?", [source])
            self._db.conn.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", rows)

    def search(self, terms: Iterable[str], limit: int) -> list[Passage]:
        """The best passages that hold any of the stems. One in a heading counts threefold."""
        if not (query := " OR ".join(f'"{term}"' for term in terms)):
            return []
        sql = """
            SELECT source, heading, text FROM passages_fts JOIN passages ON passages.rowid = passages_fts.rowid
            WHERE passages_fts MATCH ? ORDER BY bm25(passages_fts, 3, 1), source, passages.rowid LIMIT ?
        """
        return [Passage(*row) for row in self._db.conn.execute(sql, [query, limit])]
