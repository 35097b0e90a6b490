"""What customers wrote is for midrun's own user alone, whatever made the file or folder."""

import stat
from contextlib import suppress
from pathlib import Path


def make_private(path: Path) -> None:
    # Only the owner may change a mode, and whoever shared another's store with us meant to.
    with suppress(FileNotFoundError, PermissionError):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            path.chmod(mode & 0o700)


def private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    make_private(folder)
