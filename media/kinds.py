"""Tell what a file is by its content. Names and extensions are never trusted."""

import re
from pathlib import Path
from typing import Literal

from midrun.media.docx import is_docx
from midrun.media.errors import MediaError
from midrun.media.size_limits import MAX_FILE_BYTES as MAX_FILE_BYTES
from midrun.media.size_limits import read_head

Kind = Literal["voice", "image", "document"]
Format = Literal["voice", "image", "pdf", "docx", "text"]

_HEAD_BYTES = 65_536
_IMAGE_TYPES = {"jpg", "png", "apng", "gif", "webp", "tif", "bmp"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1", b"avif", b"avis"}
# Recordings that `filetype` misses: AMR-WB, Apple's CAF, WAV over 4 GB, and any Matroska.
_OTHER_RECORDINGS = (b"#!AMR", b"caff\0", b"RF64\xff", b"\x1a\x45\xdf\xa3")
_MPEG_AUDIO_FRAME = re.compile(b"\xff[\xe2-\xfd]")  # `filetype` knows only some of the bare frames
# These are two or three letters, and a note may well begin "BMW" or "GIFT".
_SHORT_SIGNATURES = {"bmp", "exe", "gif", "mp3", "aac"}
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

    head = read_head(path, _HEAD_BYTES)
    if head.lstrip().startswith(b"%PDF-"):
        return "pdf"
    if head[4:8] == b"ftyp" and head[0] == 0:
        return "image" if head[8:12] in _HEIF_BRANDS else "voice"
    if head.startswith(_OTHER_RECORDINGS):
        return "voice"
    if head.startswith(_OLE_CONTAINER):
        raise MediaError("the file looks like a password-protected or pre-2007 Office document")
    if head.startswith(b"PK\3\4") and is_docx(path):
        return "docx"

    guess = filetype.guess(head)
    has_zeros = b"\0" in head
    if has_zeros and _MPEG_AUDIO_FRAME.match(head):
        return "voice"
    could_be_text = guess is None or (guess.extension in _SHORT_SIGNATURES and not has_zeros)
    if could_be_text and text_encoding(head):
        return "text"
    if guess is None:
        raise MediaError("the file is of an unknown type")
    if guess.extension in _IMAGE_TYPES:
        return "image"
    if guess.mime.startswith(("audio/", "video/")) and guess.extension != "midi":
        return "voice"
    raise MediaError(f"the file looks like {guess.extension.upper()}, which is not supported")


def text_encoding(data: bytes) -> str | None:
    """Return the encoding of `data`, or None if it is not text."""
    import chardet

    # A log full of terminal colour codes would otherwise count as binary.
    sample = data.replace(b"\x1b[", b"")
    return chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
