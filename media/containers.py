"""Opens a file of sound or video, known by its content, so that FFmpeg can read nothing but that file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

# Formats that hold their own data. Playlists and the like would make FFmpeg open other files or hosts.
CONTAINERS = "ogg,mp3,mov,aac,amr,wav,w64,flac,matroska,aiff,caf,asf,avi,mpeg,mpegts"


@contextmanager
def open_recording(path: Path) -> Iterator[InputContainer]:
    """FFmpeg is given an open file, with no name and no protocol."""
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
    with (
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
        av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
    ):
        yield container
