"""Zip files: archives, and the Office documents that are zips inside."""

import zipfile
from collections.abc import Iterator
from functools import partial

from midrun.media.errors import MediaError
from midrun.media.formats.bundles import Member

MAX_MEMBER_BYTES = 200_000_000

_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_NAME_ENCODINGS = ("utf-8", "cp850", "cp852", "cp866", "gb18030", "cp932", "cp949")
_CLUTTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"}


def unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & _ENCRYPTED:
        raise MediaError("the file is protected by a password")
    if entry.file_size > MAX_MEMBER_BYTES:
        raise MediaError(f"the file unpacks to more than {MAX_MEMBER_BYTES // 1_000_000} MB")
    try:
        with archive.open(entry) as packed:
            return packed.read(entry.file_size)  # Without a size, it would inflate all that is there.
    except NotImplementedError as error:
        raise MediaError("the file is packed by a method that is not supported") from error


def members(archive: zipfile.ZipFile) -> Iterator[Member]:
    import chardet

    # Windows and macOS write names in an encoding that they do not state, and zipfile takes it for cp437.
    unstated = [entry.filename for entry in archive.infolist() if not entry.flag_bits & _UTF8_NAME]
    sample = "\n".join(unstated).encode("cp437", "replace")
    encoding = chardet.detect(sample, include_encodings=_NAME_ENCODINGS, no_match_encoding="cp850")["encoding"]
    for entry in archive.infolist():
        name = entry.filename
        if not entry.flag_bits & _UTF8_NAME:
            name = name.encode("cp437", "replace").decode(encoding or "cp850", "replace")
        if not entry.is_dir() and _CLUTTER.isdisjoint(name.split("/")):
            yield Member(name, partial(unpack, archive, entry))
