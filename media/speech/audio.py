"""Decodes a file of any ordinary sound or video format, known by its content, as a stream."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path

import av
from av.container import InputContainer

from midrun.media.containers import open_recording
from midrun.media.errors import MediaError

RATE = 16_000
MAX_MINUTES = 120
CORRUPT = "the audio is corrupt"


def measure(path: Path) -> float:
    """The length in seconds, from the packets: headers may lie, and decoding takes far longer."""
    seconds = 0.0
    with _open(path) as container:
        for packet in _packets(container):
            seconds += float((packet.duration or 0) * (packet.time_base or 0))
            _check_length(seconds)
    return seconds


def decode(path: Path) -> Iterator[bytes]:
    """Blocks of 16-bit mono samples at `RATE`."""
    samples = 0
    with _open(path) as container:
        for frame in _resample(_frames(container)):
            samples += frame.samples
            _check_length(samples / RATE)
            yield frame.to_ndarray().tobytes()
    if not samples:
        raise MediaError(CORRUPT)


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    try:
        with open_recording(path) as container:
            if not container.streams.audio:
                raise MediaError("the video has no sound" if container.streams.video else CORRUPT)
            yield container
    except av.FFmpegError as error:
        raise MediaError(CORRUPT) from error
    except FileNotFoundError as error:
        raise MediaError("the file is missing") from error
    except OSError as error:
        raise MediaError("the audio cannot be read") from error


def _packets(container: InputContainer) -> Iterator["av.Packet[av.AudioStream]"]:
    with suppress(av.InvalidDataError, av.EOFError):  # a note that was cut off is heard up to the cut
        yield from container.demux(container.streams.audio[0])


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    for packet in _packets(container):
        with suppress(av.InvalidDataError):  # one damaged packet loses only its own few milliseconds
            yield from packet.decode()


def _resample(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    # Joined recordings change rate or channels midway, and a resampler takes only one kind of frame.
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler(format="s16", layout="mono", rate=RATE, frame_size=RATE)
        for frame in chain(alike, [None]):
            yield from resampler.resample(frame)


def _check_length(seconds: float) -> None:
    if seconds > MAX_MINUTES * 60:
        raise MediaError(f"the recording is longer than {MAX_MINUTES} minutes")
