"""The store on PostgreSQL. Files are in the database too; each machine caches those that it is working on."""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncIterable, Iterable
from contextlib import suppress
from pathlib import Path

from memory.database import ANY_KEY, Database, StoreError, Tx
from memory.files import Files
from memory.postgres.database import PostgresDatabase
from memory.store import Store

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
        await self._db.write(upload, name, self._local(name))
        return name

    async def path(self, name: str) -> Path:
        path = self._local(name)
        try:
            os.utime(path)  # In use, so it stays in the cache.
        except FileNotFoundError:
            await self._db.read(_download, name, path)
        return path

    async def remove(self, names: Iterable[str]) -> None:
        for name in names:
            await self._db.write(_delete, name)
            await super().remove([name])

    async def tidy(self) -> None:
        """Drop cached copies of files that any process erases, and of those not used for a while."""

        def drop(name: str) -> None:
            if name != ANY_KEY:
                self._local(name).unlink(missing_ok=True)

        with self._db.signals.listen("file", ANY_KEY, drop):
            while True:
                await asyncio.to_thread(self._drop_unused)
                await asyncio.sleep(CACHE_SECONDS / 6)

    def _drop_unused(self) -> None:
        for path in self._folder.rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file() and path.stat().st_mtime < time.time() - CACHE_SECONDS:
                    path.unlink()


def upload(tx: Tx, name: str, path: Path) -> None:
    if tx.execute("SELECT 1 FROM file_parts WHERE name = ? AND part = 0", name):
        return
    with path.open("rb") as file:
        for part in range(path.stat().st_size // PART_BYTES + 1):
            tx.execute(
                "INSERT INTO file_parts VALUES (?, ?, ?) ON CONFLICT DO NOTHING", name, part, file.read(PART_BYTES)
            )


def _download(tx: Tx, name: str, path: Path) -> None:
    if not (parts := tx.execute("SELECT part FROM file_parts WHERE name = ? ORDER BY part", name)):
        return
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with partial.open("wb") as file:
            for (part,) in parts:
                file.write(tx.execute("SELECT data FROM file_parts WHERE name = ? AND part = ?", name, part)[0][0])
        partial.replace(path)
    except OSError as error:
        raise StoreError(f"cannot cache a file in {path.parent}: {error.strerror}") from error


def _delete(tx: Tx, name: str) -> None:
    tx.execute("DELETE FROM file_parts WHERE name = ?", name)
    tx.announce("file", name)
