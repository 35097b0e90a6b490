"""The checks that come before any file is parsed."""

from pathlib import Path

from midrun.media.errors import MediaError

MAX_FILE_BYTES = 2_000_000_000
MAX_DOCUMENT_BYTES = 200_000_000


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
