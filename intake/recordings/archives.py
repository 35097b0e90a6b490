"""Unpack a zip within limits of size and count, and never outside the folder given."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from intake.recordings.values import RecordingError

MAX_UNPACKED_BYTES = 8 * 1024**3
MAX_ENTRIES = 200_000
# Chat text shrinks about tenfold and media not at all. Small zips get an allowance whatever their ratio.
MAX_RATIO = 100
ALLOWANCE_BYTES = 64 * 1024**2

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


def unpack(archive: Path, folder: Path) -> list[str]:
    """Return the names of the entries that were left out because they point outside the zip."""
    try:
        with zipfile.ZipFile(archive) as zip_file:
            entries = [entry for entry in zip_file.infolist() if not entry.filename.endswith(("/", "\\"))]
            _check_limits(archive, entries)
            return [entry.filename for entry in entries if not _extract(zip_file, entry, folder)]
    except _DAMAGED as error:
        raise RecordingError(f"{archive}: the zip is damaged ({error or 'it ends early'})") from None


def _check_limits(archive: Path, entries: list[zipfile.ZipInfo]) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(ALLOWANCE_BYTES, MAX_RATIO * archive.stat().st_size))
    if len(entries) > MAX_ENTRIES:
        cause = f"holds more than {MAX_ENTRIES:,} files"
    elif any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
        cause = "is protected by a password"
    elif any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        # For the other methods zipfile inflates each block whole, however large it turns out.
        cause = "uses a compression method other than Deflate"
    elif sum(entry.file_size for entry in entries) > limit:
        # zipfile stops at the size that a header claims, so a header that lies fails its checksum.
        cause = f"unpacks to more than its limit of {limit // 1024**2:,} MB"
    else:
        return
    raise RecordingError(f"{archive}: the zip {cause}; if you trust it, unpack it and name the folder")


def _extract(zip_file: zipfile.ZipFile, entry: zipfile.ZipInfo, folder: Path) -> bool:
    """A link is written as a plain file that holds its target's name."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:  # Apple's zips have UTF-8 names without saying so
        name = name.encode("cp437", errors="replace").decode(errors="replace")
    relative = PurePosixPath(name.replace("\\", "/"))
    target = folder / relative
    if ".." in relative.parts or not relative.parts or not target.is_relative_to(folder):
        return False
    if len(relative.parts) > 32:
        raise ValueError("its folders are nested more than 32 deep")
    target.parent.mkdir(parents=True, exist_ok=True)
    with zip_file.open(entry) as packed, target.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    return True
