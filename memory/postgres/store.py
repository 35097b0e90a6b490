"""The store on PostgreSQL. Files are in the database too; each machine caches those that it is working on."""

import asyncio
import os
import time
from collections.abc import AsyncIterable
from pathlib import Path

from midrun.memory.database import ANY_KEY, Database, StoreError, Tx
from midrun.memory.file_store import Files
from midrun.memory.postgres.database import PostgresDatabase
from midrun.memory.store import Store

PART_BYTES = 4 << 20
CACHE_SECONDS = 3600


async def open_postgres(url: str, cache: Path) -> Store:
    db = await asyncio.to_thread(PostgresDatabase, url)
    await db.listen()
    return Store(db, SharedFiles(db, cache))


class SharedFiles(Files):
    def __init__(self, db: Database, cache: Path) -> None:
        super().__init__(cache, durable=False)
        self._db = db

    async def add(self, chunks: AsyncIterable[bytes], limit: int, suffix: str = "") -> str:
        name = await super().add(chunks, limit, suffix)
        try:
            await self._db.write(upload, name, self.local_path(name))
        except OSError as error:
            raise StoreError(f"cannot read a file in {self._folder}: {error.strerror}") from error
        return name

    async def path(self, name: str) -> Path:
        path = self.local_path(name)
        try:
            os.utime(path)  # In use, so it stays in the cache.
        except FileNotFoundError:
            await self._db.read(self._download, name)
        return path

    def remove(self, tx: Tx, name: str) -> None:
        tx.execute("DELETE FROM file_parts WHERE name = ?", name)
        tx.announce("file", name)
        super().remove(tx, name)

    async def stored_before(self, moment: float) -> list[str]:
        sql = "SELECT name FROM file_parts WHERE part = 0 AND stored_at < ?"
        return [row[0] for row in await self._db.read(lambda tx: tx.execute(sql, moment))]

    async def tidy(self) -> None:
        """Drop cached copies of files that any process erases, and of those not used for a while."""

        def drop(name: str) -> None:
            if name != ANY_KEY:
                self.local_path(name).unlink(missing_ok=True)

        with self._db.signals.listen("file", ANY_KEY, drop):
            while True:
                for name in await super().stored_before(time.time() - CACHE_SECONDS):
                    drop(name)
                await asyncio.sleep(CACHE_SECONDS / 6)

    def _download(self, tx: Tx, name: str) -> None:
        if not (parts := tx.execute("SELECT part FROM file_parts WHERE name = ? ORDER BY part", name)):
            return
        try:
            self._make_folder_for(partial := self._partial())
            with partial.open("wb") as file:
                for (part,) in parts:
                    file.write(tx.execute("SELECT data FROM file_parts WHERE name = ? AND part = ?", name, part)[0][0])
            self._keep(partial, self.local_path(name))
        except OSError as error:
            raise StoreError(f"cannot cache a file in {self._folder}: {error.strerror}") from error


def upload(tx: Tx, name: str, path: Path) -> None:
    now = time.time()
    if tx.execute("UPDATE file_parts SET stored_at = ? WHERE name = ? AND part = 0 RETURNING part", now, name):
        return
    sql = "INSERT INTO file_parts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    with path.open("rb") as file:
        for part in range(path.stat().st_size // PART_BYTES + 1):
            tx.execute(sql, name, part, file.read(PART_BYTES), now)
