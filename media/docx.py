"""The text of a Word document.

DOCX libraries inflate every part and build its whole tree, which lets a file of a few kilobytes take
gigabytes. Here the XML is streamed, and reading stops once there is enough text.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import XMLParser

from midrun.media.errors import MediaError
from midrun.media.size_limits import check_size

MAX_DOCX_BYTES = 100_000_000
MAX_XML_BYTES = 50_000_000

_PART_ORDER = ["document", "footnotes", "endnotes", "header", "footer"]
_TEXT_PART = re.compile(rf"word/({'|'.join(_PART_ORDER)})\d*\.xml")
_MAX_DEPTH = 200
# A second copy of a text box, text that was moved elsewhere, and paragraph settings (which define tabs).
_HIDDEN = {"Fallback", "moveFrom", "pPr"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def is_docx(path: Path) -> bool:
    with _open(path) as archive:
        return bool(_text_parts(archive))


def read_docx(path: Path, max_chars: int) -> str:
    """Return all the text, or a beginning that is longer than `max_chars`."""
    text = _Text()
    with _open(path) as archive:
        parts = _text_parts(archive)
        if sum(part.file_size for part in parts) > MAX_XML_BYTES:
            raise MediaError(f"the document unpacks to more than {MAX_XML_BYTES // 1_000_000} MB")
        for part in parts:
            # Word uses no other method, and zipfile inflates the others without a bound.
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unexpected compression")
            parser = XMLParser(target=text)
            with archive.open(part) as xml:  # yields no more than the size that the header claims
                while chunk := xml.read(1 << 18):
                    parser.feed(chunk)
                    if text.length > max_chars + 1:
                        return "".join(text.pieces)
            parser.close()
    return "".join(text.pieces).rstrip()


@contextmanager
def _open(path: Path) -> Iterator[zipfile.ZipFile]:
    check_size(path, MAX_DOCX_BYTES, "document or archive")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except MediaError:
        raise
    except Exception as error:  # zipfile, zlib and expat each have their own, and raise built-in ones too
        raise MediaError("the document or archive is damaged or incomplete") from error


def _text_parts(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    found = [(match[1], part) for part in archive.infolist() if (match := _TEXT_PART.fullmatch(part.filename))]
    return [part for wanted in _PART_ORDER for role, part in found if role == wanted]


class _Text:
    """An XML parser's target that keeps the text: a line a paragraph, and a line a table row."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.length = 0
        self._open_tags: list[str] = []
        self._hidden = 0
        self._cells = 0

    def doctype(self, name: str, public_id: str, system_id: str) -> None:
        raise ValueError("Word never declares entities, which could expand without end")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition("}")[2]
        self._open_tags.append(name)
        if len(self._open_tags) > _MAX_DEPTH:
            raise ValueError("nested too deeply")
        self._hidden += name in _HIDDEN
        if name == "tc":
            self._cells += 1
            self._add("| ")

    def data(self, text: str) -> None:
        if self._open_tags[-1] == "t":
            self._add(text)

    def end(self, tag: str) -> None:
        name = self._open_tags.pop()
        self._hidden -= name in _HIDDEN
        self._cells -= name == "tc"
        if name in _CHARACTERS:
            self._add(_CHARACTERS[name])
        elif name == "p" and self.pieces and self.pieces[-1] != "\n":
            self._add(" " if self._cells else "\n")
        elif name == "tr":
            self._add("|")
            self._add("\n")

    def _add(self, text: str) -> None:
        if not self._hidden:
            self.pieces.append(text)
            self.length += len(text)
