import json
from pathlib import Path

import pytest

from midrun.intake.recordings.find import find_chats
from midrun.intake.recordings.values import Found, Line, ReadOptions


class Desk:
    """A folder to write recordings into, and the ways to read them back."""

    def __init__(self, root: Path) -> None:
        self.folder = root / "recordings"
        self.folder.mkdir()
        self.scratch = root / "scratch"

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def jsonl(self, *rows: dict, name: str = "chat.jsonl") -> Path:
        return self.write(name, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))

    def find(self, *paths: Path, skip=(), **options) -> Found:
        return find_chats(paths or [self.folder], ReadOptions(**options), self.scratch, skip)

    def lines(self, *paths: Path, **options) -> list[Line]:
        found = self.find(*paths, **options)
        assert found.errors == []
        (chat,) = found.chats
        return chat.load()

    def error(self, *paths: Path, **options) -> str:
        (error,) = self.find(*paths, **options).errors
        return str(error)


@pytest.fixture
def desk(tmp_path: Path) -> Desk:
    return Desk(tmp_path)
