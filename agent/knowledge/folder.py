"""A folder of documents, kept indexed by their words as it changes."""

import asyncio
import logging
import os
import stat
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from midrun.agent.knowledge.splitting import passages_of
from midrun.common.trouble import Outage
from midrun.memory.passages import IndexedFile, PassageIndex

RETRY_SECONDS = 60

log = logging.getLogger("midrun.knowledge")

Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class Skipped:
    cause: str
    is_fault: bool = False
    """It was meant to be read, unlike a hidden file or a program."""
    is_partial: bool = False


@dataclass(frozen=True)
class Reading:
    """What there is to search of a file, and why that is not all."""

    text: str = ""
    skipped: Skipped | None = None


class Folder:
    def __init__(self, path: Path, read: Callable[[Path], Awaitable[Reading]], apart: Collection[Path] = ()) -> None:
        """`read` may raise Outage, and is then asked again later. The folders `apart` are never looked into."""
        self.path = path
        self.index = PassageIndex()
        self._read = read
        self._apart = apart
        self._files: dict[Path, IndexedFile] = {}
        self._stamps: dict[Path, Stamp] = {}
        self._problems: dict[Path, Skipped] = {}
        self._passed_over: dict[Path, Skipped] = {}
        self._retry_at: dict[Path, float] = {}
        self._next_scan = 0.0

    @property
    def skipped(self) -> dict[Path, Skipped]:
        """The files and folders that are left out, wholly or in part."""
        return dict(sorted((self._passed_over | self._problems).items()))

    async def refresh(self) -> None:
        """One call at a time."""
        if (started := time.monotonic()) < self._next_scan:
            return
        present, self._passed_over = await asyncio.to_thread(self._scan)
        # Looking for changes takes at most a tenth of the time, however large the folder.
        self._next_scan = started + 10 * (time.monotonic() - started)
        due = {path for path, at in self._retry_at.items() if at <= started}
        changed = [path for path in {*present, *self._stamps} if present.get(path) != self._stamps.get(path)]
        # Plain text comes first, and is searched while a scan or a recording is still being read.
        queue = sorted({*changed, *due}, key=lambda path: (path in present and not _is_quick(path), path))
        publish_at = started + 1
        for path, following in zip(queue, [*queue[1:], None], strict=False):
            await self._update(path, present.get(path))
            if not following or time.monotonic() > publish_at or (_is_quick(path) and not _is_quick(following)):
                began = time.monotonic()
                self.index = await asyncio.to_thread(PassageIndex, [self._files[each] for each in sorted(self._files)])
                publish_at = began + 10 * (time.monotonic() - began)

    async def _update(self, path: Path, stamp: Stamp | None) -> None:
        for table in (self._files, self._stamps, self._problems, self._retry_at):
            table.pop(path, None)
        if stamp is None:
            return
        try:
            reading = await self._read(path)
        except Outage as outage:
            reading = Reading(skipped=Skipped(str(outage), is_fault=True))
            self._retry_at[path] = time.monotonic() + RETRY_SECONDS
        except Exception:
            log.exception("reading the knowledge file %s failed", path)
            reading = Reading(skipped=Skipped("reading it failed; see the log", is_fault=True))
        source = os.fsencode(path.relative_to(self.path).as_posix()).decode(errors="replace")
        self._files[path] = await asyncio.to_thread(IndexedFile, passages_of(source, reading.text))
        self._stamps[path] = stamp
        if skipped := reading.skipped:
            self._problems[path] = skipped
            if skipped.is_fault:
                log.warning("knowledge file %s is left out: %s", path, skipped.cause)

    def _scan(self) -> tuple[dict[Path, Stamp], dict[Path, Skipped]]:
        present, passed_over, unseen = {}, {}, [self.path]
        while unseen:
            path = unseen.pop()
            try:
                status = path.stat()
                if path != self.path and (cause := self._why_not(path, status.st_mode)):
                    passed_over[path] = Skipped(cause)
                elif stat.S_ISDIR(status.st_mode):
                    unseen += path.iterdir()
                else:
                    present[path] = status.st_mtime_ns, status.st_ctime_ns, status.st_size
            except OSError as error:
                is_meant = not path.name.startswith(".")
                passed_over[path] = Skipped(f"it cannot be opened: {error.strerror}", is_fault=is_meant)
        return present, passed_over

    def _why_not(self, path: Path, mode: int) -> str | None:
        if path.name.startswith((".", "~$")):  # Word keeps a file of the second kind beside an open document.
            return "it is hidden"
        if path in self._apart:
            return "it holds midrun's own data"
        if stat.S_ISDIR(mode):
            return "it is a link to a folder" if path.is_symlink() else None
        return None if stat.S_ISREG(mode) else "it is not a plain file"


def _is_quick(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".markdown", ".txt")
