"""What the readers of documents gather: text, notes on what is missing from it, and pictures."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from midrun.media.barcodes import Barcodes
from midrun.media.errors import MediaError
from midrun.media.images import Picture, prepare_image

ICON_SIDE = 48


@dataclass(frozen=True)
class Extract:
    text: str = ""
    """All of it, or a beginning that is longer than was asked for."""
    notes: list[str] = field(default_factory=list)

    def within(self, max_chars: int) -> str:
        cut = [f"cut: only the first {max_chars} characters are shown"] if len(self.text) > max_chars else []
        lines = [self.text[:max_chars].rstrip(), *(f"[{note}]" for note in cut + self.notes)]
        return "\n".join(filter(None, lines))


class Gallery:
    """The pictures of a document and of all the files inside it, numbered as the model gets them."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.pictures: list[Picture] = []
        self.barcodes = Barcodes()

    @property
    def is_full(self) -> bool:
        return len(self.pictures) >= self.limit

    def add(self, parts: Sequence[Picture]) -> str:
        """Return the words by which the text refers to them. A repeated picture is kept once."""
        for part in parts:
            if part not in self.pictures and not self.is_full:
                self.pictures.append(part)
        numbers = [str(self.pictures.index(part) + 1) for part in parts if part in self.pictures]
        if not numbers:
            return self._no_room()
        rest = f", cut: further parts, not shown: {len(parts) - len(numbers)}" if len(numbers) < len(parts) else ""
        return f"picture{'s' * (len(numbers) > 1)} {', '.join(numbers)}{rest}"

    def add_file(self, path: Path) -> str:
        """Raises MediaError."""
        return self._no_room() if self.is_full else self.add(prepare_image(path, self.barcodes.scan))

    def add_embedded(self, data: bytes) -> str:
        """For a picture that is part of a page. One that cannot be read does not spoil the rest."""
        if self.is_full:
            return self._no_room()
        try:
            with as_file(data) as path:
                parts = prepare_image(path, self.barcodes.scan)
        except MediaError as error:
            return f"a picture, not shown: {error}"
        return "an icon" if max(parts[0].width, parts[0].height) <= ICON_SIDE else self.add(parts)

    def _no_room(self) -> str:
        return f"a picture, not shown: the limit is {self.limit}" if self.limit else "a picture"


@contextmanager
def as_file(data: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "file").write_bytes(data)
        yield path
