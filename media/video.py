"""A few frames that between them show what a video or screen recording does."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from PIL import Image, ImageChops

from midrun.media.barcodes import Barcodes
from midrun.media.child import run_in_child
from midrun.media.containers import open_recording
from midrun.media.errors import MediaError, parsing
from midrun.media.images import MAX_SIDE, Picture, encode

MAX_FRAMES = 5
MAX_FRAME_PIXELS = 40_000_000

_CANDIDATES = 24
_ENOUGH_KEYFRAMES = 12
_MAX_DECODED_PIXELS = 2_000_000_000  # half a minute of 1080p
_SKETCH_SIZE = (160, 160)
_CHANGED_LEVEL = 24  # of 255: compression noise stays below it
_CHANGED_POINTS = 4  # of a sketch: a short line of text on a screen changes more


@dataclass(frozen=True)
class Tracks:
    has_picture: bool
    has_sound: bool


@dataclass(frozen=True)
class Frames:
    pictures: list[Picture]
    times: list[float]
    seconds: float
    codes: tuple[str, ...]

    @property
    def note(self) -> str:
        return f"still frames were taken at {', '.join(f'{time:.1f} s' for time in self.times)}"


@dataclass(frozen=True, eq=False)
class _Frame:
    time: float
    image: Image.Image
    sketch: Image.Image


def tracks_of(path: Path) -> Tracks:
    """A file that cannot be opened is taken for sound, whose reader names the cause."""
    try:
        with open_recording(path) as container:
            return Tracks(bool(_moving_pictures(container)), bool(container.streams.audio))
    except (av.FFmpegError, OSError):
        return Tracks(has_picture=False, has_sound=True)


def read_frames(path: Path) -> Frames:
    return run_in_child(partial(take_frames, path.resolve(), Barcodes()), "video")


def _moving_pictures(container: InputContainer) -> list[av.VideoStream]:
    """A song's cover is a video stream too."""
    return [each for each in container.streams.video if not each.disposition & av.stream.Disposition.attached_pic]


def _packets(container: InputContainer) -> Iterator["av.Packet[av.VideoStream]"]:
    with suppress(av.InvalidDataError, av.EOFError):  # a video that was cut off is seen up to the cut
        yield from (each for each in container.demux(_moving_pictures(container)[0]) if each.size)


def take_frames(path: Path, barcodes: Barcodes) -> Frames:
    """For code that already runs in the child process."""
    candidates = []
    with parsing("video"):
        # From the packets, since a browser's recording states no length and has no index.
        with open_recording(path) as container:
            count, keyframes, start, end = _survey(container)
        with open_recording(path) as container:
            for frame in _sample(container, count, keyframes):
                image = frame.to_image().rotate(frame.rotation, expand=True)  # type: ignore[no-untyped-call]
                barcodes.scan(image)
                image.thumbnail((MAX_SIDE, MAX_SIDE))
                time = max((frame.time or 0) - start, 0)
                candidates.append(_Frame(time, image, image.convert("L").resize(_SKETCH_SIZE, Image.Resampling.BOX)))
    if not candidates:
        raise MediaError("the video is damaged or incomplete")
    chosen = _most_different(candidates)
    pictures = [encode(each.image, is_photo=True) for each in chosen]
    return Frames(pictures, [each.time for each in chosen], end - start, barcodes.lines)


def _survey(container: InputContainer) -> tuple[int, list[int], float, float]:
    """The number of packets, which of them are keyframes, and the first and last second."""
    count, keyframes, start, end = 0, [], float("inf"), 0.0
    for count, packet in enumerate(_packets(container), 1):
        if packet.is_keyframe:
            keyframes.append(count - 1)
        time, unit = packet.pts or packet.dts or 0, packet.time_base or 0
        start, end = min(start, float(max(time, 0) * unit)), max(end, float((time + (packet.duration or 0)) * unit))
    return count, keyframes, start, end


def _sample(container: InputContainer, count: int, keyframes: list[int]) -> Iterator[av.VideoFrame]:
    """Frames spread over the whole video. A keyframe is decoded alone; any other needs those before it."""
    decoder = _moving_pictures(container)[0].codec_context
    if decoder is None:
        raise MediaError("the video's codec is not supported")
    decoder.thread_count = 1
    if (pixels := decoder.width * decoder.height) > MAX_FRAME_PIXELS:
        raise MediaError(f"the video has more than {MAX_FRAME_PIXELS // 1_000_000} megapixels a frame")
    if len(keyframes) < _ENOUGH_KEYFRAMES and count * pixels <= _MAX_DECODED_PIXELS:
        wanted = _spread(range(count))
        yield from (frame for at, frame in enumerate(_decode(decoder, _packets(container))) if at in wanted)
        return
    wanted = _spread(keyframes)
    for at, packet in enumerate(_packets(container)):
        if at in wanted:
            yield from _decode(decoder, iter([packet]))


def _decode(decoder: av.VideoCodecContext, packets: Iterator["av.Packet[av.VideoStream]"]) -> Iterator[av.VideoFrame]:
    time_base = None
    for packet in chain(packets, [None]):
        time_base = packet.time_base if packet else time_base
        with suppress(av.InvalidDataError):  # one damaged packet loses only its own frame
            for frame in decoder.decode(packet):
                frame.time_base = time_base
                yield frame
    decoder.flush_buffers()


def _spread(places: Sequence[int]) -> set[int]:
    return {places[step * (len(places) - 1) // (_CANDIDATES - 1)] for step in range(_CANDIDATES) if places}


def _most_different(frames: list[_Frame]) -> list[_Frame]:
    """Begin with the most detailed, and keep adding the one that is least like any so far."""
    frames = [each for each in frames if not _is_blank(each)] or frames
    chosen = [max(frames, key=lambda frame: frame.sketch.entropy())]
    while len(chosen) < MAX_FRAMES:
        novelty = {frame: min(_changed_points(frame, other) for other in chosen) for frame in frames}
        if novelty[newest := max(novelty, key=novelty.__getitem__)] < _CHANGED_POINTS:
            break
        chosen.append(newest)
    return [each for each in frames if each in chosen]


def _is_blank(frame: _Frame) -> bool:
    levels = frame.sketch.tobytes()
    return max(levels) - min(levels) < _CHANGED_LEVEL


def _changed_points(one: _Frame, other: _Frame) -> int:
    return sum(ImageChops.difference(one.sketch, other.sketch).histogram()[_CHANGED_LEVEL:])
