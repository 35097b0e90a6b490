"""Models are downloaded at first need, and their converted forms kept in the user's cache."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from midrun.media.errors import MediaError


def cached(key: str, write: Callable[[Path], None]) -> Path:
    """A folder appears under its final name only when whole, and one process at a time writes it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "midrun" / "speech" / key
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            write(partial)
            partial.rename(folder)
    return folder


def download(repository: str, files: list[str], about: str) -> Path:
    """`about` gives its size, and whatever credit is due. The client shows the progress, and resumes."""
    from huggingface_hub import snapshot_download

    print(f"Preparing the speech model {repository}, once ({about}).", file=sys.stderr)
    try:
        return Path(snapshot_download(repository, allow_patterns=files))
    except Exception as error:  # the client raises the errors of several libraries
        raise MediaError(
            f"the speech model {repository!r} could not be downloaded: check its name and the network"
        ) from error
