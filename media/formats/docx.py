"""The text of a Word document, with its pictures numbered in their places.

DOCX libraries inflate every part and build its whole tree, which lets a file of a few kilobytes take
gigabytes. Here the XML is streamed, and reading stops once there is enough text.
"""

import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import cache, partial
from xml.etree.ElementTree import XMLParser, fromstring

from midrun.media.errors import MediaError
from midrun.media.formats.extract import Gallery
from midrun.media.formats.zips import unpack

MAX_XML_BYTES = 50_000_000

_PART_ORDER = ["document", "footnotes", "endnotes", "comments", "header", "footer"]
_TEXT_PART = re.compile(rf"word/({'|'.join(_PART_ORDER)})\d*\.xml")
_MAX_DEPTH = 200
# A second copy of a text box, text that was moved elsewhere, and paragraph settings (which define tabs).
_HIDDEN = {"Fallback", "moveFrom", "pPr"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_PICTURE_ATTRIBUTES = {"blip": "embed", "imagedata": "id"}
_NOT_SHOWN = {
    "chart": "a chart",
    "relIds": "a diagram",
    "OLEObject": "an embedded file",
    "altChunk": "an embedded file",
}


def is_docx(archive: zipfile.ZipFile) -> bool:
    return bool(_text_parts(archive))


def read_docx(archive: zipfile.ZipFile, max_chars: int, gallery: Gallery) -> str:
    """Return all the text, or a beginning that is longer than `max_chars`."""
    parts = _text_parts(archive)
    if sum(part.file_size for part in parts) > MAX_XML_BYTES:
        raise MediaError(f"the document unpacks to more than {MAX_XML_BYTES // 1_000_000} MB")
    whole = ""
    for part in parts:
        text = _Text(cache(partial(_show_picture, archive, _targets(archive, part), gallery)))
        parser = XMLParser(target=text)
        with archive.open(part) as xml:  # yields no more than the size that the header claims
            while chunk := xml.read(1 << 14):
                parser.feed(chunk)
                if len(whole) + text.length > max_chars + 1:
                    return whole + "".join(text.pieces)
        parser.close()
        whole += "".join(text.pieces)
    return whole.rstrip()


def _targets(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> dict[str, str]:
    """The files that a part refers to, by the ids that it uses for them."""
    try:
        listing = archive.getinfo(f"word/_rels/{posixpath.basename(part.filename)}.rels")
    except KeyError:
        return {}
    return {
        each.get("Id", ""): posixpath.normpath(posixpath.join("/word", each.get("Target", "")))[1:]
        for each in fromstring(unpack(archive, listing))
    }


def _show_picture(archive: zipfile.ZipFile, targets: dict[str, str], gallery: Gallery, reference: str) -> str:
    try:
        entry = archive.getinfo(targets[reference])
    except KeyError:
        return "a linked picture, not shown"
    return gallery.add_embedded(unpack(archive, entry))


def _text_parts(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    found = [(match[1], part) for part in archive.infolist() if (match := _TEXT_PART.fullmatch(part.filename))]
    return [part for wanted in _PART_ORDER for role, part in found if role == wanted]


class _Text:
    """An XML parser's target that keeps the text: a line a paragraph, and a line a table row."""

    def __init__(self, show_picture: Callable[[str], str]) -> None:
        self.pieces: list[str] = []
        self.length = 0
        self._show_picture = show_picture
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
        elif name in _PICTURE_ATTRIBUTES and not self._hidden:
            named = {key.rpartition("}")[2]: value for key, value in attributes.items()}
            self._add(f"[{self._show_picture(named.get(_PICTURE_ATTRIBUTES[name], ''))}]")
        elif name in _NOT_SHOWN:
            self._add(f"[{_NOT_SHOWN[name]}, not shown]")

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
