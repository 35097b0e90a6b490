"""One file on its way through a reader."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TextIO

from midrun.intake.recordings.attachments import kind_of, locate
from midrun.intake.recordings.exported import ExportedChat
from midrun.intake.recordings.spool import Spool
from midrun.intake.recordings.team import Team
from midrun.intake.recordings.values import DateOrder, Found, RecordedChat, RecordingError

MAX_LINE_CHARACTERS = 1_000_000
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"


class NotARecording(RecordingError):
    """Passed over in a folder; an error for a file that was named."""


def open_text(path: Path) -> TextIO:
    """Undecodable bytes come through as lone surrogates, so that their line can be named."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="surrogateescape")


@dataclass
class Source:
    path: Path
    recording: Path
    """The file itself, or the zip that it came out of."""
    label: str
    """What messages call it."""
    team: Team
    date_order: DateOrder | None
    spool: Spool
    found: Found = field(default_factory=Found)
    exported: list[ExportedChat] = field(default_factory=list)
    attachments: set[Path] = field(default_factory=set)
    """Files sent in its chats that might be taken for recordings themselves."""

    @cached_property
    def folder(self) -> Path:
        return self.path.parent.resolve()

    def error(self, cause: str, line: int | None = None) -> RecordingError:
        return RecordingError(f"{self.label}, line {line}: {cause}" if line else f"{self.label}: {cause}")

    def remark(self, text: str) -> None:
        self.found.remarks.append(f"{self.label}: {text}")

    def add_exported(self, session: str, chat: ExportedChat, chat_id: str | None = None) -> None:
        self.exported.append(chat)
        self.found.chats.append(RecordedChat(self.recording, session, chat.load, chat_id))

    def note_attachment(self, name: str) -> None:
        if kind_of(name) in ("document", "file") and (path := locate(self.folder, name).path):
            self.attachments.add(path)

    def lines(self) -> Iterator[tuple[int, str]]:
        with open_text(self.path) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise self.error(f"the line is longer than {MAX_LINE_CHARACTERS:,} characters", number)
                try:
                    line.encode()
                except UnicodeError:
                    raise self.error(NOT_UTF8, number) from None
                yield number, line
