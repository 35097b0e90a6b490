"""Takes one note from file to transcript: decode, cut, hear the segments side by side, join."""

import asyncio
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from midrun.common.fair_threads import FairThreads
from midrun.media.speech import audio
from midrun.media.speech.interface import Transcript
from midrun.media.speech.numbers import has_long_run, with_digits
from midrun.media.speech.segments import Voice, cut

UNSPACED_LANGUAGES = {"ja", "km", "lo", "my", "th", "yue", "zh"}
DOUBTFUL_SHARE = 0.25  # of a note's text; one poor sentence does not discredit a long recording


@dataclass(frozen=True)
class Heard:
    text: str
    language: str | None
    doubtful: bool
    unsure_number: bool = False


NOTHING = Heard("", None, doubtful=False)


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    segment_seconds: int  # the longest segment that it takes
    parallel: int  # how many segments it works on at once

    async def hear(self, voice: Voice, likely: Sequence[str], note_seconds: float) -> Heard: ...

    async def check(self) -> None: ...

    async def close(self) -> None: ...


class NoteReader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._decoders = FairThreads(2, "audio")

    async def read(self, path: Path, likely: Sequence[str]) -> Transcript:
        length = await self._decoders.run(lambda _: audio.measure(path))
        segments = cut(audio.decode(path), self._engine.segment_seconds)
        seconds = 0.0
        heard: list[Heard] = []
        hearing: deque[asyncio.Task[Heard]] = deque()
        try:
            while segment := await self._decoders.run(lambda _: next(segments, None), length):
                seconds += segment.seconds
                if segment.voice is None:
                    continue
                # One more than the engine runs, so that it has work when a later segment ends first.
                if len(hearing) > self._engine.parallel:
                    heard.append(await hearing.popleft())
                so_far = _main_language(heard)
                prior = [so_far] if so_far else likely
                hearing.append(asyncio.create_task(self._engine.hear(segment.voice, prior, length)))
            heard += await asyncio.gather(*hearing)
        finally:
            for task in hearing:
                task.cancel()
            await asyncio.gather(*hearing, return_exceptions=True)
        whole = join(heard)
        text = with_digits(whole.text, whole.language)
        return Transcript(text, whole.language, seconds, whole.doubtful or whole.unsure_number or has_long_run(text))

    async def check(self) -> str:
        await self._engine.check()
        return self._engine.name

    async def close(self) -> None:
        await self._decoders.close()
        await self._engine.close()


def _main_language(heard: Sequence[Heard]) -> str | None:
    letters: Counter[str | None] = Counter()
    for part in heard:
        letters[part.language] += len(part.text)
    return letters.most_common(1)[0][0] if letters.total() else None


def join(heard: Sequence[Heard]) -> Heard:
    language = _main_language(heard)
    text = ("" if language in UNSPACED_LANGUAGES else " ").join(part.text for part in heard if part.text)
    doubted = sum(len(part.text) for part in heard if part.doubtful)
    return Heard(text, language, doubted > DOUBTFUL_SHARE * len(text), any(part.unsure_number for part in heard))
