"""The text, pictures and codes of a document of any format, cut to stated limits."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from midrun.media.child import run_in_child
from midrun.media.errors import MediaError
from midrun.media.formats.any_format import DocumentReader
from midrun.media.formats.extract import Gallery
from midrun.media.images import Picture
from midrun.media.kinds import NOUNS, detect_format

DEFAULT_MAX_CHARS = 20_000
DEFAULT_MAX_PICTURES = 10


@dataclass(frozen=True)
class Document:
    text: str
    pictures: list[Picture]
    """The text refers to them by number, from 1."""
    codes: tuple[str, ...] = ()


def read_document(path: Path, max_chars: int = DEFAULT_MAX_CHARS, max_pictures: int = DEFAULT_MAX_PICTURES) -> Document:
    """Whatever is left out is named in the text, in square brackets."""
    found = detect_format(path)
    if found in ("voice", "image"):
        raise MediaError("the file is not a document")
    read = partial(_read, path.resolve(), max_chars, max_pictures)
    document = read() if found == "text" else run_in_child(read, NOUNS[found])
    if not document.text:
        raise MediaError("the archive is empty" if found == "zip" else "the document has no text")
    return document


def _read(path: Path, max_chars: int, max_pictures: int) -> Document:
    gallery = Gallery(max_pictures)
    text = DocumentReader(max_chars, gallery).read(path).within(max_chars)
    return Document(text, gallery.pictures, gallery.barcodes.lines)
