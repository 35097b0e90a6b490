"""The values of the Python API. A tools file imports them, so nothing slow is imported here."""

import mimetypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from midrun.errors import UserError

MAX_BUTTONS = 100


class File:
    """A file to send, or one that was sent. It is made from a path, or from its bytes."""

    def __init__(self, source: bytes | str | os.PathLike[str], name: str | None = None) -> None:
        self.path: Path | None = None
        """Where it lies on this machine. Files that midrun gives you always have a path, which is only to be read."""
        self._data = b""
        if isinstance(source, bytes | bytearray | memoryview):
            self._data = bytes(source)
        elif not isinstance(source, str | os.PathLike):
            raise UserError(f"a file must be given as a path or as bytes, not as {type(source).__name__}")
        elif os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            self.path = Path(source)
        else:
            raise UserError(f"there is no file at {os.fspath(source)[:300]}")
        self.name = name or (self.path.name if self.path else "")

    def read(self) -> bytes:
        return self.path.read_bytes() if self.path else self._data

    @property
    def media_type(self) -> str:
        import filetype

        by_content = filetype.guess_mime(self.path or self._data) if self.path or self._data else None
        return str(by_content or mimetypes.guess_type(self.name)[0] or "application/octet-stream")

    def __repr__(self) -> str:
        return f"File({self.name!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from midrun.agent.tools.files import ARGUMENT_SCHEMA

        return ARGUMENT_SCHEMA


@dataclass(frozen=True)
class Reply:
    """An answer with files and quick replies."""

    text: str = ""
    files: Sequence[File] = ()
    buttons: Sequence[str] = ()
    id: int = 0
    """Of a reply that was sent: its number in the conversation, from 1."""
    kind: Literal["answer", "notice", "operator", "notification"] = "answer"

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise UserError(f"a reply's text must be a string, not {type(self.text).__name__}")
        if not isinstance(self.files, list | tuple) or not all(isinstance(each, File) for each in self.files):
            raise UserError("a reply's files must be a list of midrun.File")
        is_list = isinstance(self.buttons, list | tuple) and len(self.buttons) <= MAX_BUTTONS
        if not is_list or not all(isinstance(each, str) and each.strip() for each in self.buttons):
            raise UserError(f"a reply's buttons must be a list of at most {MAX_BUTTONS} labels, none of them empty")


@dataclass(frozen=True)
class Sender:
    id: str = ""
    name: str = ""
    language: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    """What the integrator or the channel vouches for. Nothing that the sender typed is in it."""


@dataclass(frozen=True)
class Press:
    label: str
    question: str
    outdated: bool
    """The sender has been answered again since that question."""


@dataclass(frozen=True)
class Message:
    text: str
    """What was typed, said or read."""
    role: Literal["customer", "agent", "team"] = "customer"
    sender: Sender = field(default_factory=Sender)
    kind: Literal["text", "voice", "image", "document", "file"] = "text"
    file: File | None = None
    """As it was sent."""
    images: Sequence[File] = ()
    """Its pictures, pages or frames, ready for a model."""
    error: str | None = None
    """Why its file could not be read."""
    quote: str | None = None
    press: Press | None = None


@dataclass(frozen=True)
class Normalized:
    kind: Literal["text", "voice", "image", "document", "file"]
    text: str
    language: str | None
    images: Sequence[File]
    error: str | None
