"""Cuts a recording at its pauses, and finds which segments hold a voice."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from faster_whisper.vad import get_vad_model
from numpy.typing import NDArray

from midrun.media.speech.audio import RATE

with warnings.catch_warnings():
    # pydub looks for the ffmpeg program, which it needs only for formats that PyAV decodes for us.
    warnings.simplefilter("ignore")
    from pydub import AudioSegment as AudioSegment

PAUSE_MS = 400
SHORTEST_LAST_SEGMENT_MS = 6_000  # a scrap of a sentence is easily misheard
QUIET_DBFS = -12  # a segment that peaks lower is raised to this
MAX_GAIN_DB = 40

FRAME = 512  # samples for each of the voice detector's probabilities
TRACE_OF_VOICE = 0.15
POSSIBLE_VOICE = 0.35
CLEAR_VOICE = 0.9
CLEAR_SECONDS = 0.09  # the vowel of a quick "no"
MARGIN_SECONDS = 1  # kept around the voice: the detector is late on soft first and last sounds


@dataclass(frozen=True)
class Voice:
    sound: AudioSegment
    chances: NDArray[np.float32]  # that it is a voice, for each frame

    @property
    def sure_seconds(self) -> float:
        return int((self.chances >= CLEAR_VOICE).sum()) * FRAME / RATE

    @property
    def clear(self) -> bool:
        """Otherwise it may as well be a cough, a bark or a violin."""
        return self.sure_seconds >= CLEAR_SECONDS

    @property
    def seconds(self) -> float:
        return float(self.sound.duration_seconds)

    @property
    def samples(self) -> NDArray[np.float32]:
        return _samples(self.sound)

    def after(self, seconds: float) -> "Voice":
        return self.part(min(int(seconds * RATE / FRAME), len(self.chances)), len(self.chances))

    def part(self, first_frame: int, end_frame: int) -> "Voice":
        sound = self.sound.get_sample_slice(first_frame * FRAME, end_frame * FRAME)
        return Voice(sound, self.chances[first_frame:end_frame])

    def trimmed(self, margin_seconds: float) -> "Voice":
        voiced, margin = np.flatnonzero(self.chances >= TRACE_OF_VOICE), round(margin_seconds * RATE / FRAME)
        return self.part(max(0, int(voiced[0]) - margin), int(voiced[-1]) + 1 + margin)

    def halves(self) -> list["Voice"]:
        parts = _split_at_pause(self.sound, len(self.sound) * 2 // 3)
        return [voice for part in parts if (voice := _find_voice(part))]


@dataclass(frozen=True)
class Segment:
    seconds: float
    voice: Voice | None


def cut(blocks: Iterable[bytes], longest_seconds: int) -> Iterator[Segment]:
    """Reads only as far ahead as the next cut needs, so memory does not grow with the recording."""
    longest = longest_seconds * 1000
    rest = _sound(b"")
    for block in blocks:
        rest += _sound(block)
        if len(rest) >= longest + SHORTEST_LAST_SEGMENT_MS:
            first, rest = _split_at_pause(rest, longest)
            yield _segment(first)
    if len(rest) > longest:
        first, rest = _split_at_pause(rest, len(rest) - SHORTEST_LAST_SEGMENT_MS)
        yield _segment(first)
    yield _segment(rest)


def _split_at_pause(sound: AudioSegment, latest: int) -> tuple[AudioSegment, AudioSegment]:
    starts = range(max(latest // 2, latest - 15_000), latest - PAUSE_MS, 50)
    middle = min(starts, key=lambda start: sound[start : start + PAUSE_MS].rms) + PAUSE_MS // 2
    return sound[:middle], sound[middle:]


def _segment(sound: AudioSegment) -> Segment:
    return Segment(sound.duration_seconds, _find_voice(sound))


def _find_voice(sound: AudioSegment) -> Voice | None:
    if sound.max_dBFS < QUIET_DBFS:
        sound = sound.apply_gain(min(QUIET_DBFS - sound.max_dBFS, MAX_GAIN_DB))
    samples = _samples(sound)
    chances = get_vad_model()(np.pad(samples, (0, FRAME - len(samples) % FRAME))).ravel()
    if chances.max() < POSSIBLE_VOICE:
        return None
    return Voice(sound, chances).trimmed(MARGIN_SECONDS)


def _sound(pcm: bytes) -> AudioSegment:
    return AudioSegment(pcm, sample_width=2, frame_rate=RATE, channels=1)


def _samples(sound: AudioSegment) -> NDArray[np.float32]:
    return np.divide(np.frombuffer(sound.raw_data, np.int16), 32768, dtype=np.float32)
