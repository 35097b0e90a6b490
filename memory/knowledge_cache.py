"""What was costly to work out about knowledge files, by the hash of their content: their text and their vectors.

It is one machine's own, whichever database holds the conversations, and it can be deleted at any time.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path

from midrun.memory.private import private_folder

KEEP_DAYS = 30
"""After its last use, so that a file that comes back, or a model that is tried again, costs nothing."""

# The day is in a table apart, so that noting a use does not rewrite the value.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS kept (id INTEGER PRIMARY KEY, recipe TEXT, hash BLOB, value BLOB, UNIQUE (recipe, hash));
CREATE TABLE IF NOT EXISTS used (id INTEGER PRIMARY KEY REFERENCES kept ON DELETE CASCADE, day INTEGER);
PRAGMA foreign_keys = ON;
"""

log = logging.getLogger("midrun.knowledge")


class KnowledgeCache:
    """Its methods block. Where the file cannot be used, they say so once, and nothing is kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_warned = False

    def get(self, recipe: str, hashes: Iterable[bytes]) -> dict[bytes, bytes]:
        found = {}

        def read(db: sqlite3.Connection) -> None:
            for each in hashes:
                for row, value in db.execute(
                    "SELECT id, value FROM kept WHERE recipe = ? AND hash = ?", [recipe, each]
                ):
                    found[each] = value
                    db.execute("UPDATE used SET day = ? WHERE id = ? AND day < ?", [_today(), row, _today()])

        if self._path.exists():
            self._transact(read)
        return found

    def put(self, recipe: str, values: Mapping[bytes, bytes]) -> None:
        def write(db: sqlite3.Connection) -> None:
            for each, value in values.items():
                row = db.execute("INSERT OR REPLACE INTO kept VALUES (NULL, ?, ?, ?)", [recipe, each, value]).lastrowid
                db.execute("INSERT INTO used VALUES (?, ?)", [row, _today()])

        self._transact(write)

    def forget_unused(self) -> None:
        sql = "DELETE FROM kept WHERE id IN (SELECT id FROM used WHERE day < ?)"
        if self._path.exists():
            self._transact(lambda db: db.execute(sql, [_today() - KEEP_DAYS]))

    def _transact(self, work: Callable[[sqlite3.Connection], object]) -> None:
        try:
            private_folder(self._path.parent)
            with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
                db.executescript(f"{_SCHEMA} BEGIN IMMEDIATE;")
                work(db)
        except (sqlite3.Error, OSError) as error:
            if not self._has_warned:
                log.warning("%s cannot be used, so each start reads the knowledge anew: %s", self._path, error)
            self._has_warned = True


def _today() -> int:
    return int(time.time() // 86_400)
