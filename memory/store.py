"""A database with its files."""

import math
from dataclasses import dataclass
from pathlib import Path

from midrun.memory import inbox, sessions
from midrun.memory.database import Database, Job, Tx
from midrun.memory.file_store import Files, is_linked
from midrun.memory.sqlite import ScratchDatabase, SqliteDatabase

DATABASE_FILE = "midrun.db"
FILES_FOLDER = "files"


@dataclass(frozen=True)
class Store:
    db: Database
    files: Files

    @classmethod
    def in_folder(cls, folder: Path) -> "Store":
        return cls(SqliteDatabase(folder / DATABASE_FILE), Files(folder / FILES_FOLDER))

    @classmethod
    def scratch(cls, files: Path) -> "Store":
        return cls(ScratchDatabase(), Files(files, durable=False))

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.db.close()

    async def erase(self, session_ids: list[int], idle_since: float = math.inf) -> None:
        """Erase sessions with their search entries, and with the files that no other session uses."""
        for session_id in session_ids:
            await self.files.remove(await self.db.write(_erase, session_id, idle_since))
        await self.db.scrub()

    async def drop_strays(self, stored_before: float) -> None:
        """Remove files that no session came to use: a refused upload, or one whose session was erased meanwhile."""
        names = await self.files.stored_before(stored_before)
        for start in range(0, len(names), 200):
            await self.files.remove(await self.db.write(_forget_unused, names[start : start + 200]))


def unfinished_jobs(tx: Tx) -> list[Job]:
    return sessions.unfinished_runs(tx) + inbox.unfinished_jobs(tx)


def _erase(tx: Tx, session_id: int, idle_since: float) -> list[str]:
    # The session goes first: that takes its lock, and fails the next write of a run in progress.
    if not tx.execute("DELETE FROM sessions WHERE id = ? AND active_at < ? RETURNING id", session_id, idle_since):
        return []
    tx.execute("DELETE FROM search WHERE rowid IN (SELECT id FROM inbox WHERE session_id = ?)", session_id)
    for table in ("inbox", "history", "runs", "outbox", "sent_parts"):
        tx.execute(f"DELETE FROM {table} WHERE session_id = ?", session_id)
    names = [row[0] for row in tx.execute("DELETE FROM files WHERE session_id = ? RETURNING name", session_id)]
    tx.announce("stop", session_id)
    tx.announce("session", session_id)
    return _forget_unused(tx, names)


def _forget_unused(tx: Tx, names: list[str]) -> list[str]:
    unused = [name for name in names if not is_linked(tx, name)]
    for name in unused:
        tx.execute("DELETE FROM readings WHERE name = ?", name)
    return unused
