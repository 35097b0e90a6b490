"""Bytes as text, in whichever encoding they were saved."""

import io
from pathlib import Path

from midrun.media.size_limits import read_head


def text_encoding(data: bytes) -> str | None:
    """Return the encoding of `data`, or None if it is not text."""
    import chardet

    # A log full of terminal colour codes would otherwise count as binary.
    sample = data.replace(b"\x1b[", b"")
    # A short file fits many rare code pages, so only today's are candidates.
    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(sample, encoding_era=era, max_bytes=len(data), prefer_superset=True)["encoding"]


def decode(data: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(data), text_encoding(data) or "utf-8", errors="replace").read()


def read_plain(path: Path, max_chars: int) -> str:
    return decode(read_head(path, 4 * (max_chars + 2)))  # a character, or a byte order mark, takes 4 bytes at most
