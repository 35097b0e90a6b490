"""Checked conversations wait on disk until they are played, so that memory holds only their offsets."""

import struct
from collections.abc import Iterable
from pathlib import Path

_SIZE = struct.Struct("<Q")


class Spool:
    """Written while recordings are checked, and read once it is closed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("wb")
        self._end = 0

    def put(self, record: bytes) -> int:
        offset = self._end
        self._end += self._file.write(_SIZE.pack(len(record)) + record)
        return offset

    def close(self) -> None:
        self._file.close()

    def get(self, offsets: Iterable[int]) -> list[bytes]:
        records = []
        with self._path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                (size,) = _SIZE.unpack(file.read(_SIZE.size))
                records.append(file.read(size))
        return records
