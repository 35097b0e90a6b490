"""Finished conversations, kept on disk: a large replay needs little memory, and a broken one resumes."""

import hashlib
import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from midrun.errors import UserError
from midrun.intake.recordings.values import Line, RecordedChat
from midrun.memory.table import dump, load
from midrun.replay.results import Played
from midrun.settings import Settings

FILE_NAME = ".progress"
FORMAT = 2
_SHAPING = {"model", "speech", "embeddings", "timezone", "opening_hours", "notices", "agents"}
_NO_KEY = b"-"


class Progress:
    """A line a conversation: its key, unless it is to be played again, and its result."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self._path = out / FILE_NAME
        self._lock = FileLock(out / ".lock", blocking=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(f"another replay is writing into {out}") from None
        self._file = self._path.open("a+b")
        self._file.seek(0)
        self._finished: dict[bytes, int] = {}
        header = f"{fingerprint}\n".encode()
        end = len(header) if self._file.readline() == header else 0
        while end and (line := self._file.readline()).endswith(b"\n"):  # A kill can leave half a line.
            self._finished[line.partition(b" ")[0]] = end
            end += len(line)
        self._file.truncate(end)
        if not end:
            self._file.write(header)

    def find(self, key: bytes) -> int | None:
        return self._finished.get(key)

    def add(self, key: bytes | None, played: Played) -> int:
        place = self._file.seek(0, os.SEEK_END)
        self._file.write(b"%s %s\n" % (key or _NO_KEY, dump(played).encode()))
        self._file.flush()
        return place

    def read(self, place: int) -> Played:
        self._file.seek(place)
        return load(Played, self._file.readline().partition(b" ")[2].decode())

    def close(self, *, keep: bool) -> None:
        self._file.close()
        if not keep:
            self._path.unlink()
        self._lock.release()


def chat_key(chat: RecordedChat, lines: list[Line]) -> bytes:
    """Changes when the conversation or one of its files does. A zip's files lie somewhere else each time."""
    described = [
        (replace(line, file=replace(line.file, path=None)), _digest(line.file.path)) if line.file else line
        for line in lines
    ]
    return (
        hashlib.sha256(repr((str(chat.recording), chat.session, chat.agent, described)).encode())
        .hexdigest()[:32]
        .encode()
    )


def fingerprint(settings: Settings, options: object) -> str:
    """Of all that shapes an answer, apart from the conversation itself."""
    shaping = settings.model_dump_json(include=_SHAPING)
    files: list[Path] = []
    for agent in settings.agents.values():
        handlers = [Path(agent.handler.rpartition(":")[0])] if isinstance(agent.handler, str) else []
        files += [path for code in [*agent.tools, *handlers] for path in sorted(code.parent.glob("*.py"))]
        files += sorted(agent.knowledge.rglob("*")) if agent.knowledge else []
    return hashlib.sha256(
        repr((version("midrun"), FORMAT, shaping, options, [*map(_digest, files)])).encode()
    ).hexdigest()


def _digest(path: Path | None) -> str | None:
    try:
        with (path or Path()).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
