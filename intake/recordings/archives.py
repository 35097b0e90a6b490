"""Unpack a zip within limits of size and count, and never outside the folder given."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from midrun.intake.recordings.source import Source

MAX_UNPACKED_BYTES = 8 * 1024**3
MAX_ENTRIES = 200_000
MAX_DEPTH = 2
MAX_FOLDER_DEPTH = 32
# Chat text shrinks about tenfold and media not at all. Small zips get an allowance whatever their ratio.
MAX_RATIO = 100
ALLOWANCE_BYTES = 64 * 1024**2

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


class Unpacker:
    """One zip and the zips inside it share one limit."""

    def __init__(self, packed_bytes: int) -> None:
        self._limit = min(MAX_UNPACKED_BYTES, max(ALLOWANCE_BYTES, MAX_RATIO * packed_bytes))
        self._bytes = 0
        self._entries = 0

    def unpack(self, archive: Source, folder: Path) -> None:
        try:
            with zipfile.ZipFile(archive.path) as zip_file:
                entries = [entry for entry in zip_file.infolist() if not entry.filename.endswith(("/", "\\"))]
                if cause := self._admit(entries):
                    raise archive.error(f"the zip {cause}; if you trust it, unpack it and name the folder")
                for entry in entries:
                    if not _extract(zip_file, entry, folder):
                        archive.remark(f"left out {entry.filename!r}, which points outside the zip")
        except _DAMAGED as error:
            raise archive.error(f"the zip is damaged ({str(error) or 'it ends early'})") from None

    def _admit(self, entries: list[zipfile.ZipInfo]) -> str | None:
        """Count the entries against the limits, or say why they are refused."""
        # zipfile stops at the size that a header claims, so a header that lies fails its checksum.
        size = sum(entry.file_size for entry in entries)
        if self._bytes + size > self._limit:
            return f"unpacks to more than its limit of {self._limit // 1024**2:,} MB"
        if self._entries + len(entries) > MAX_ENTRIES:
            return f"holds more than {MAX_ENTRIES:,} files"
        if any(entry.filename.replace("\\", "/").count("/") > MAX_FOLDER_DEPTH for entry in entries):
            return f"has folders nested more than {MAX_FOLDER_DEPTH} deep"
        if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
            return "is protected by a password"
        # For the other methods zipfile inflates each block whole, however large it turns out.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            return "uses a compression method other than Deflate"
        self._bytes += size
        self._entries += len(entries)
        return None


def _extract(zip_file: zipfile.ZipFile, entry: zipfile.ZipInfo, folder: Path) -> bool:
    """A link is written as a plain file that holds its target's name."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:  # Apple's zips have UTF-8 names without saying so
        name = name.encode("cp437", errors="replace").decode(errors="replace")
    relative = PurePosixPath(name.replace("\\", "/"))
    target = folder / relative
    if ".." in relative.parts or not relative.parts or not target.is_relative_to(folder):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    with zip_file.open(entry) as packed, target.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    return True
