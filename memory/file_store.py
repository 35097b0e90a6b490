"""Stored files. A file's name is the hash of its content, with a suffix where midrun made the file."""

import asyncio
import hashlib
import os
import sys
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Self

import aiofiles

from midrun.common.breaker import Breaker
from midrun.memory.database import StoreError, Tx
from midrun.memory.private import make_private

CHUNK_BYTES = 1 << 20


class TooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the file is larger than {limit // 1_000_000} MB")


class Files:
    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.breaker = Breaker("disk")
        self._folder = folder
        self._durable = durable
        self._claim: Callable[[str], Awaitable[None]] | None = None
        make_private(folder)

    def claiming(self, claim: Callable[[str], Awaitable[None]]) -> Self:
        """The same files, with `claim` given each new one's name before it is put in its place."""
        view = copy(self)
        view._claim = claim
        return view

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
            if self._claim:
                await self._claim(name)
            await asyncio.to_thread(self._keep, partial, self.local_path(name))
        except OSError as error:
            self.breaker.record_failure(
                failure := StoreError(f"cannot store a file in {self._folder}: {error.strerror}")
            )
            raise failure from error
        finally:
            with suppress(OSError):
                partial.unlink()
        self.breaker.record_success()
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

    def remove(self, tx: Tx, name: str) -> None:
        """Inside the transaction that found it unused, so that no claim can come in between."""
        self.local_path(name).unlink(missing_ok=True)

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
                if sys.platform == "darwin":  # Its fsync leaves the data in the drive's cache.
                    import fcntl

                    with suppress(OSError):  # Not every file system has it.
                        fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
                os.fsync(handle)
            finally:
                os.close(handle)


async def chunks_of(path: Path) -> AsyncIterator[bytes]:
    async with aiofiles.open(path, "rb") as file:
        while chunk := await file.read(CHUNK_BYTES):
            yield chunk
