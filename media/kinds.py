"""Tell what a file is by its content. Names and extensions are never trusted."""

import mmap
import re
import zipfile
from itertools import islice
from pathlib import Path
from typing import Literal

from midrun.media.errors import MediaError, parsing
from midrun.media.formats.docx import is_docx
from midrun.media.formats.html import is_html
from midrun.media.formats.mail import is_email
from midrun.media.formats.plain import text_encoding
from midrun.media.size_limits import MAX_DOCUMENT_BYTES, check_size, read_head
from midrun.media.size_limits import MAX_FILE_BYTES as MAX_FILE_BYTES

Kind = Literal["voice", "image", "document"]
Format = Literal["voice", "image", "pdf", "docx", "workbook", "xls", "email", "html", "zip", "text"]

NOUNS: dict[Format, str] = {
    "voice": "recording",
    "image": "image",
    "pdf": "PDF",
    "docx": "document",
    "workbook": "spreadsheet",
    "xls": "spreadsheet",
    "email": "email",
    "html": "web page",
    "zip": "archive",
    "text": "file",
}

MAX_ZIP_ENTRIES = 50_000

_ZIP_ENTRY = b"PK\1\2"
_HEAD_BYTES = 65_536
_IMAGE_TYPES = {"jpg", "png", "apng", "gif", "webp", "tif", "bmp"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1", b"avif", b"avis"}
# Recordings that `filetype` misses: AMR-WB, Apple's CAF, WAV over 4 GB, and any Matroska.
_OTHER_RECORDINGS = (b"#!AMR", b"caff\0", b"RF64\xff", b"\x1a\x45\xdf\xa3")
_MPEG_AUDIO_FRAME = re.compile(b"\xff[\xe2-\xfd]")  # `filetype` knows only some of the bare frames
# These are two or three letters, and a note may well begin "BMW" or "GIFT".
_SHORT_SIGNATURES = {"bmp", "exe", "gif", "mp3", "aac"}
_OLE_CONTAINER = b"\xd0\xcf\x11\xe0"
# By the name of a stream. Any of these may have a workbook embedded in it.
_OLE_REFUSALS = {
    "EncryptedPackage": "the Office document is protected by a password",
    "__substg1.0_": "the file looks like an Outlook message (MSG), which is not supported; EML and PDF are",
    "PowerPoint Document": "the file looks like PPT, which is not supported; PDF is",
    "WordDocument": "the file looks like DOC, which is not supported; DOCX and PDF are",
}
# Zips that are one thing to their sender, by a file that they hold.
_OTHER_PACKAGES = {
    "ppt/presentation.xml": "PPTX",
    "content.xml": "an OpenDocument text or presentation",
    "META-INF/container.xml": "EPUB",
    "Index/Document.iwa": "a Pages, Numbers or Keynote document",
    "AndroidManifest.xml": "an Android app",
}


def detect(path: Path) -> Kind:
    """Return the kind of a file; "voice" covers every audio and video container."""
    found = detect_format(path)
    return found if found in ("voice", "image") else "document"


def detect_format(path: Path) -> Format:
    """Like `detect`, with the sorts of document told apart."""
    import filetype

    head = read_head(path, _HEAD_BYTES)
    if head.lstrip().startswith(b"%PDF-"):
        return "pdf"
    if head[4:8] == b"ftyp" and head[0] == 0:
        return "image" if head[8:12] in _HEIF_BRANDS else "voice"
    if head.startswith(_OTHER_RECORDINGS):
        return "voice"
    if head.startswith(_OLE_CONTAINER):
        return _ole_format(path)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _zip_format(path)

    guess = filetype.guess(head)
    has_zeros = b"\0" in head
    if has_zeros and _MPEG_AUDIO_FRAME.match(head):
        return "voice"
    could_be_text = guess is None or (guess.extension in _SHORT_SIGNATURES and not has_zeros)
    if could_be_text and is_email(head):
        return "email"
    if could_be_text and (encoding := text_encoding(head)):
        return "html" if is_html(head.decode(encoding, "replace")) else "text"
    if guess is None:
        raise MediaError("the file is of an unknown type")
    if guess.extension in _IMAGE_TYPES:
        return "image"
    if guess.mime.startswith(("audio/", "video/")) and guess.extension != "midi":
        return "voice"
    raise MediaError(f"the file looks like {guess.extension.upper()}, which is not supported")


def _zip_format(path: Path) -> Format:
    with _mapped(path, "document or archive") as data:  # zipfile would hold a record of each in memory
        if any(islice(re.finditer(_ZIP_ENTRY, data), MAX_ZIP_ENTRIES, None)):
            raise MediaError(f"the archive holds more than {MAX_ZIP_ENTRIES} files")
    with parsing("document or archive"), zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
        if is_docx(archive):
            return "docx"
    if names & {"xl/workbook.xml", "xl/workbook.bin"} or b"opendocument.spreadsheet" in read_head(path, 200):
        return "workbook"
    for name, package in _OTHER_PACKAGES.items():
        if name in names:
            raise MediaError(f"the file looks like {package}, which is not supported")
    return "zip"


def _ole_format(path: Path) -> Format:
    with _mapped(path, "document") as data:
        for stream, refusal in _OLE_REFUSALS.items():
            if data.find(stream.encode("utf-16-le")) >= 0:
                raise MediaError(refusal)
    return "xls"


def _mapped(path: Path, noun: str) -> mmap.mmap:
    check_size(path, MAX_DOCUMENT_BYTES, noun)
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
