"""A database with its files."""

import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from midrun.memory import erased, file_links, inbox, reading_cache, search, sessions
from midrun.memory.database import Database, Job, StoreError, Tx
from midrun.memory.file_store import Files
from midrun.memory.sqlite.database import SqliteDatabase
from midrun.memory.sqlite.scratch import ScratchDatabase

DATABASE_FILE = "midrun.db"
FILES_FOLDER = "files"
FILES_AT_ONCE = 50

_SESSION_TABLES = (
    "inbox",
    "history",
    "runs",
    "outbox",
    "sent_parts",
    "approvals",
    "contexts",
    "notes",
    "visits",
    "names",
    "unindexed",
)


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

    @asynccontextmanager
    async def new_files(self) -> AsyncIterator[Files]:
        """For files that a session is about to use. No erasure takes one meanwhile, and one left unused is removed."""
        claimant, names = uuid.uuid4().hex, set[str]()

        async def claim(name: str) -> None:
            names.add(name)
            await self.db.write(file_links.claim, name, claimant)

        try:
            yield self.files.claiming(claim)
        finally:
            if names:
                with suppress(StoreError):  # The daily sweep makes up for it.
                    await self.db.write(self._remove_unused, names, claimant)

    async def erase(self, session_ids: list[int], idle_since: float | None = None) -> None:
        """Erase sessions with their search entries, and with the files that no other session uses.

        With `idle_since`, only those that have expired by that moment.
        """
        for session_id in session_ids:
            await self._remove_files(await self.db.write(_erase, session_id, idle_since))
        await self.db.scrub()

    async def drop_strays(self, stored_before: float) -> None:
        """Remove the files and transcripts that a crash has left without a session."""
        await self.db.write(file_links.drop_old_claims)
        await self.db.write(erased.forget_old)
        await self._remove_files(await self.files.stored_before(stored_before))
        if await self.db.write(reading_cache.drop_unlinked):
            await self.db.scrub()

    async def _remove_files(self, names: list[str]) -> None:
        for start in range(0, len(names), FILES_AT_ONCE):
            await self.db.write(self._remove_unused, names[start : start + FILES_AT_ONCE])

    def _remove_unused(self, tx: Tx, names: Iterable[str], claimant: str | None = None) -> None:
        for name in sorted(names):  # Locks that are taken in one order cannot deadlock.
            if claimant:
                file_links.release(tx, name, claimant)
            if not file_links.is_used(tx, name):
                tx.execute("DELETE FROM readings WHERE name = ?", name)
                self.files.remove(tx, name)


def unfinished_jobs(tx: Tx) -> list[Job]:
    return sessions.unfinished_runs(tx) + inbox.unfinished_jobs(tx)


def _erase(tx: Tx, session_id: int, idle_since: float | None) -> list[str]:
    """Returns the session's files."""
    where, values = ("TRUE", []) if idle_since is None else (sessions.EXPIRED, sessions.expiry_bounds(idle_since))
    # The session goes first: that takes its lock, and fails the next write of a run in progress.
    if not tx.execute(f"DELETE FROM sessions WHERE id = ? AND {where} RETURNING id", session_id, *values):
        return []
    erased.remember(tx, session_id)
    search.remove_session(tx, session_id)
    for table in _SESSION_TABLES:
        tx.execute(f"DELETE FROM {table} WHERE session_id = ?", session_id)
    names = [row[0] for row in tx.execute("DELETE FROM files WHERE session_id = ? RETURNING name", session_id)]
    tx.announce("stop", session_id)
    tx.announce("session", session_id)
    return names
