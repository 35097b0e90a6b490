"""Models are downloaded at first need, and only their converted forms are kept, in the user's cache."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

from midrun.common.trouble import Trouble

LISTING_SECONDS = 30


class DownloadFailed(Trouble):
    pass


def cache_folder(key: str) -> Path:
    """`key` is a path such as `speech/NAME`. The folder exists once the model is ready."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "midrun" / key


def cached(key: str, write: Callable[[Path], None]) -> Path:
    """A folder appears under its final name only when whole, and one process at a time writes it."""
    folder = cache_folder(key)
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


def download_folder(repository: str) -> Path:
    return cache_folder(f"downloads/{repository.replace('/', '--')}")


@contextmanager
def downloaded(repository: str, files: list[str], about: str) -> Iterator[Path]:
    """A folder with the files of a Hugging Face repository that match these patterns, to convert inside the block.

    It is deleted when the block ends well. Until then, a later call goes on from the last byte that arrived.
    `about` gives the size, and whatever credit is due.
    """
    print(f"Preparing the model {repository}, once ({about}).", file=sys.stderr)
    try:
        folder = _download(repository, files)
    except Exception as error:  # the client raises the errors of several libraries
        is_local = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS)
        cause = str(error) if is_local else "check its name and the network"
        raise DownloadFailed(f"the model {repository!r} could not be downloaded: {cause}") from error
    yield folder
    shutil.rmtree(download_folder(repository))


def _download(repository: str, patterns: list[str]) -> Path:
    """The client's own downloads start each file anew after an interruption, so only its transfer is used."""
    from huggingface_hub import hf_hub_download, hf_hub_url, model_info
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    model = model_info(repository, timeout=LISTING_SECONDS)
    folder = download_folder(repository) / str(model.sha)
    for name in (file.rfilename for file in model.siblings or []):
        if not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        file, path = hf_hub_download(repository, name, revision=model.sha, dry_run=True), folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.is_cached and not path.exists():  # in the client's own cache
            path.symlink_to(file.local_path)
        if not path.exists() or path.stat().st_size != file.file_size:
            url, headers, size = hf_hub_url(repository, name, revision=model.sha), build_hf_headers(), file.file_size
            with path.open("ab") as to:
                http_get(url, to, resume_size=to.tell(), headers=headers, expected_size=size, displayed_filename=name)
    return folder
