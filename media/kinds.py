"""Tell what a file is by its content. Names and extensions are never trusted."""

from pathlib import Path
from typing import Literal

from media.errors import MediaError

Kind = Literal["voice", "image", "document"]
Format = Literal["voice", "image", "pdf", "docx", "text"]

MAX_FILE_BYTES = 2_000_000_000
HEAD_BYTES = 65_536

_IMAGE_TYPES = {"jpg", "png", "apng", "gif", "webp", "tif", "bmp"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1", b"avif", b"avis"}
# Recordings that `filetype` misses: AMR-WB, Apple's CAF, WAV over 4 GB, and any Matroska.
_OTHER_RECORDINGS = (b"#!AMR", b"caff\0", b"RF64\xff", b"\x1a\x45\xdf\xa3")
_OLE_CONTAINER = b"\xd0\xcf\x11\xe0"
# A short file fits many rare code pages, so only common ones are candidates.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1251", "cp1252")


def detect(path: Path) -> Kind:
    """Return the kind of a file; "voice" covers every audio and video container."""
    found = detect_format(path)
    return found if found in ("voice", "image") else "document"


def detect_format(path: Path) -> Format:
    """Like `detect`, with the three sorts of document told apart."""
    import filetype

    head = read_head(path, HEAD_BYTES)
    if head.lstrip().startswith(b"%PDF-"):
        return "pdf"
    if head[4:8] == b"ftyp" and head[0] == 0:
        return "image" if head[8:12] in _HEIF_BRANDS else "voice"
    if head.startswith(_OTHER_RECORDINGS):
        return "voice"
    if head.startswith(_OLE_CONTAINER):
        raise MediaError("the file looks like a password-protected or pre-2007 Office document")
    if head.startswith(b"PK\3\4") and _holds_docx(path):
        return "docx"

    guess = filetype.guess(head)
    # Some signatures are just letters: a note may well begin "BMW" or "ID3".
    if (guess is None or head[:16].isascii()) and b"\0" * 4 not in head[:16] and text_encoding(head):
        return "text"
    if guess is None:
        if head[0] == 0xFF and head[1:2] >= b"\xe0":  # the sync bits of any MPEG audio or AAC frame
            return "voice"
        raise MediaError("the file is of an unknown type")
    if guess.extension in _IMAGE_TYPES:
        return "image"
    if guess.mime.startswith(("audio/", "video/")) and guess.extension != "midi":
        return "voice"
    raise MediaError(f"the file looks like {guess.extension.upper()}, which is not supported")


def read_head(path: Path, count: int) -> bytes:
    """Return up to `count` first bytes, refusing a file that is missing, empty or too large."""
    try:
        if not path.is_file():
            raise MediaError("the file is missing")
        check_size(path, MAX_FILE_BYTES, "file")
        with path.open("rb") as file:
            head = file.read(min(count, path.stat().st_size))
    except OSError as error:
        raise MediaError("the file cannot be opened") from error
    if not head:
        raise MediaError("the file is empty")
    return head


def check_size(path: Path, limit: int, noun: str) -> None:
    if path.stat().st_size > limit:
        raise MediaError(f"the {noun} is larger than {limit // 1_000_000} MB")


def text_encoding(data: bytes) -> str | None:
    """Return the encoding of `data`, or None if it is not text."""
    import chardet

    # A log full of terminal colour codes would otherwise count as binary.
    sample = data.replace(b"\x1b[", b"")
    return chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]


def _holds_docx(path: Path) -> bool:
    from media.docx import is_docx

    return is_docx(path)
