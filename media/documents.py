"""The text of a PDF, DOCX or plain-text file, cut to a stated length."""

import io
from dataclasses import dataclass
from pathlib import Path

from midrun.media.docx import read_docx
from midrun.media.errors import MediaError
from midrun.media.images import Picture
from midrun.media.kinds import detect_format, text_encoding
from midrun.media.pdf import read_pdf
from midrun.media.size_limits import read_head

DEFAULT_MAX_CHARS = 20_000


@dataclass(frozen=True)
class Document:
    text: str
    pages: list[Picture]  # the PDF pages that have no text


def read_document(path: Path, max_chars: int = DEFAULT_MAX_CHARS) -> Document:
    """Read up to `max_chars` characters. Whatever is left out is named in a line after them."""
    pages: list[Picture] = []
    notes: list[str] = []
    match detect_format(path):
        case "pdf":
            text, pages, notes = read_pdf(path, max_chars)
        case "docx":
            text = read_docx(path, max_chars)
        case "text":
            text = _read_plain(path, max_chars)
        case _:
            raise MediaError("the file is not a document")
    if len(text) > max_chars:
        notes.insert(0, f"cut: only the first {max_chars} characters are shown")
    lines = [text[:max_chars].rstrip(), *(f"[{note}]" for note in notes)]
    text = "\n".join(filter(None, lines))
    if not text:
        raise MediaError("the document has no text")
    return Document(text, pages)


def _read_plain(path: Path, max_chars: int) -> str:
    data = read_head(path, 4 * (max_chars + 2))  # a character, or a byte order mark, takes 4 bytes at most
    return io.TextIOWrapper(io.BytesIO(data), text_encoding(data) or "utf-8", errors="replace").read()
