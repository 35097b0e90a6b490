"""Stored files. A file's name is the hash of its content, with a suffix where midrun made the file."""

import asyncio
import hashlib
import os
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path

import aiofiles

from midrun.memory.database import StoreError, Tx

CHUNK_BYTES = 1 << 20


class TooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the file is larger than {limit // 1_000_000} MB")


class Files:
    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self._folder = folder
        self._durable = durable

    async def add(self, chunks: AsyncIterable[bytes], limit: int, suffix: str = "") -> str:
        """Stream a file into the store, and return its name once it is safe there."""
        digest, size = hashlib.sha256(), 0
        partial = self._partial()
        try:
            self._make_folder_for(partial)
            async with aiofiles.open(partial, "wb") as out:
                async for chunk in chunks:
                    if (size := size + len(chunk)) > limit:
                        raise TooLarge(limit)
                    digest.update(chunk)
                    await out.write(chunk)
            name = digest.hexdigest() + suffix
            await asyncio.to_thread(self._keep, partial, self.local_path(name))
        except OSError as error:
            raise StoreError(f"cannot store a file in {self._folder}: {error.strerror}") from error
        finally:
            partial.unlink(missing_ok=True)
        return name

    async def add_bytes(self, data: bytes, suffix: str = "") -> str:
        async def whole() -> AsyncIterator[bytes]:
            yield data

        return await self.add(whole(), len(data), suffix)

    async def path(self, name: str) -> Path:
        """Where the file lies on this machine."""
        return self.local_path(name)

    async def read(self, name: str) -> bytes:
        return await asyncio.to_thread((await self.path(name)).read_bytes)

    async def remove(self, names: Iterable[str]) -> None:
        for name in names:
            await asyncio.to_thread(self.local_path(name).unlink, missing_ok=True)

    async def stored_before(self, moment: float) -> list[str]:
        return await asyncio.to_thread(self._local_before, moment)

    def _local_before(self, moment: float) -> list[str]:
        names = []
        for path in self._folder.glob("*/*"):
            with suppress(FileNotFoundError):
                names += [path.name] if path.stat().st_mtime < moment else []
        return names

    def _partial(self) -> Path:
        return self.local_path(f"{uuid.uuid4().hex}.partial")

    def _make_folder_for(self, path: Path) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)

    def local_path(self, name: str) -> Path:
        return self._folder / name[:2] / name

    def _keep(self, partial: Path, path: Path) -> None:
        self._make_folder_for(path)
        self._sync(partial)
        partial.replace(path)
        if os.name == "posix":  # elsewhere a folder cannot be opened
            self._sync(path.parent)

    def _sync(self, path: Path) -> None:
        if self._durable:
            handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)


async def chunks_of(path: Path) -> AsyncIterator[bytes]:
    async with aiofiles.open(path, "rb") as file:
        while chunk := await file.read(CHUNK_BYTES):
            yield chunk


def link(tx: Tx, session_id: int, names: Iterable[str]) -> None:
    """Record that a session uses these files, so that erasing it can find them."""
    for name in names:
        tx.execute("INSERT INTO files VALUES (?, ?) ON CONFLICT DO NOTHING", session_id, name)


def is_linked(tx: Tx, name: str) -> bool:
    return bool(tx.execute("SELECT 1 FROM files WHERE name = ? LIMIT 1", name))
