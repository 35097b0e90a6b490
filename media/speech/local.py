"""Hears segments on this machine: Parakeet first, and Whisper for what Parakeet does not know or is unsure of."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from midrun.common.cores import usable_cores
from midrun.common.fair_threads import FairThreads
from midrun.common.spare_memory import spare_bytes
from midrun.common.trouble import Outage
from midrun.common.work_clock import queued, waiting
from midrun.media.errors import MediaError
from midrun.media.speech import languages
from midrun.media.speech.audio import RATE
from midrun.media.speech.interface import PARAKEET_LANGUAGES, SpeechOptions
from midrun.media.speech.notes import NOTHING, Heard
from midrun.media.speech.numbers import is_number
from midrun.media.speech.parakeet.network import Parakeet, converted_model
from midrun.media.speech.parakeet.words import Word, respelled, words_of
from midrun.media.speech.segments import FRAME, TRACE_OF_VOICE, Voice

if TYPE_CHECKING:
    from midrun.media.speech.whisper.engine import WhisperEngine

# Scores are mean log probabilities of a token.
SURE = -0.15
"""In a language that it does not know, Parakeet writes fluent nonsense, and scores -0.17 or less."""
SHAKY = -0.3
GUESSWORK = -0.5
STRETCH_TOKENS, BAD_STRETCH = 10, -0.6
SURE_OF_NUMBER = -0.35
"""For the least likely token of a number."""
FEW_WORDS = 3
MARGIN_SECONDS = 0.25
"""Kept around the voice. Parakeet's time follows the length, and it needs less than Whisper."""
ENDING_SECONDS = 0.2
PARAKEET_BYTES = 1_000_000_000
MAX_PARALLEL = 16  # each long segment at work holds a few hundred megabytes

log = logging.getLogger("midrun.speech")


@dataclass(frozen=True)
class _Draft:
    """What Parakeet made of a segment."""

    words: list[Word]
    score: float
    worst_stretch: float

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def as_heard(self, language: str, *, doubtful: bool) -> Heard:
        numbers = [
            word for word in self.words if word.log_probability < SURE_OF_NUMBER and is_number(word.text, language)
        ]
        return Heard(self.text, language, doubtful or self.worst_stretch < BAD_STRETCH, unsure_number=bool(numbers))


class LocalEngine:
    segment_seconds = 18  # in longer segments Whisper skips more words, and each second costs more

    def __init__(self, options: SpeechOptions) -> None:
        """Blocks while it loads the engine that hears first."""
        if options.device not in ("auto", "cpu", "cuda"):
            raise MediaError(f"the speech device {options.device!r} is not auto, cpu or cuda")
        self.parallel = min(usable_cores(), MAX_PARALLEL)
        self._options = options
        self._threads = FairThreads(self.parallel, "speech")
        self._parakeet = _open_parakeet(options)
        self._whisper = None if self._parakeet else self._open_whisper()
        self._loading = asyncio.Lock()

    @property
    def name(self) -> str:
        whisper = f"Whisper {self._options.model}"
        return (
            whisper
            if not self._parakeet
            else "Parakeet" + f", and {whisper} at need" * (self._options.engine == "auto")
        )

    async def hear(self, voice: Voice, likely: Sequence[str], note_seconds: float) -> Heard:
        hints = [self._options.language] if self._options.language else languages.codes_of(likely)
        is_alone = self._options.engine == "parakeet"
        if not self._parakeet or not (is_alone or PARAKEET_LANGUAGES.issuperset(hints)):
            return await (await self._loaded_whisper()).hear(voice, hints, note_seconds)
        draft = await self._threads.run(lambda abandoned: self._draft(voice, abandoned), note_seconds)
        if not draft.words and (is_alone or not voice.clear):
            return NOTHING
        language = self._options.language or languages.language_of(draft.text, hints)
        if is_alone and not voice.clear and draft.score < SURE:
            return NOTHING
        if is_alone or _stands(draft, voice, language, hints):
            is_shaky = draft.score < (SURE if len(draft.words) > FEW_WORDS else SHAKY)
            return draft.as_heard(language, doubtful=is_shaky or not voice.clear)
        return await self._with_second_opinion(draft, voice, language, hints, note_seconds)

    async def check(self) -> None:
        """Having loaded, it works."""

    async def close(self) -> None:
        await self._threads.close()

    async def _with_second_opinion(
        self, draft: _Draft, voice: Voice, language: str, hints: list[str], note_seconds: float
    ) -> Heard:
        """Where Whisper finds a language that Parakeet knows, Parakeet's words are the better ones."""
        fitting = languages.fitting_languages(draft.text)
        confirming = fitting if len(draft.words) > FEW_WORDS else fitting & {language}
        is_usable = voice.clear and draft.score > GUESSWORK
        heard = await (await self._loaded_whisper()).hear(voice, hints, note_seconds, confirming if is_usable else ())
        if heard.text or not heard.language:
            return heard
        return draft.as_heard(heard.language, doubtful=draft.score < SHAKY)

    def _draft(self, voice: Voice, abandoned: threading.Event) -> _Draft:
        assert self._parakeet
        frames = self._parakeet.encode(_with_ending(voice.trimmed(MARGIN_SECONDS)))
        tokens = list(self._parakeet.decode(frames, abandoned))
        scores = [token.log_probability for token in tokens]
        stretches = [fmean(scores[at : at + STRETCH_TOKENS]) for at in range(len(scores) - STRETCH_TOKENS + 1)]
        words = respelled(words_of(tokens), self._options.vocabulary)
        return _Draft(words, fmean(scores) if words else GUESSWORK, min(stretches, default=0))

    async def _loaded_whisper(self) -> "WhisperEngine":
        if self._whisper is None:
            async with queued(self._loading):
                try:
                    with waiting():
                        # Kept by the thread, so that a download goes on when its note is cancelled.
                        await asyncio.to_thread(self._keep_whisper)
                except MediaError as error:  # That is not the note's fault.
                    raise Outage(f"{error}; check the [speech] settings", needs_person=True) from None
        assert self._whisper
        return self._whisper

    def _keep_whisper(self) -> None:
        self._whisper = self._whisper or self._open_whisper()

    def _open_whisper(self) -> "WhisperEngine":
        from midrun.media.speech.whisper.engine import WhisperEngine

        return WhisperEngine(self._options, self._threads)


def _with_ending(voice: Voice) -> NDArray[np.float32]:
    """A note that stops with its last sound would gain a stray word."""
    quiet_frames = int(np.argmax(voice.chances[::-1] >= TRACE_OF_VOICE))
    return np.pad(voice.samples, (0, max(0, int(ENDING_SECONDS * RATE) - quiet_frames * FRAME)))


def _stands(draft: _Draft, voice: Voice, language: str, hints: list[str]) -> bool:
    """A word or two always scores low, and Whisper hears it no better: there, a language that is expected decides."""
    if not draft.words:
        return False
    fits_hints = not languages.fitting_languages(draft.text).isdisjoint(hints)
    if len(draft.words) > FEW_WORDS:
        return draft.score > SURE
    if hints and not fits_hints:  # One word can come out in a neighbour's alphabet.
        return False
    return draft.score > SURE or (voice.clear and language in hints and draft.score > GUESSWORK)


def _open_parakeet(options: SpeechOptions) -> Parakeet | None:
    is_known = options.language is None or options.language in PARAKEET_LANGUAGES
    if options.engine == "parakeet" and not is_known:
        raise MediaError(f"Parakeet does not know the speech language {options.language!r}")
    if options.engine == "whisper" or not is_known:
        return None
    try:
        if (spare := spare_bytes()) < PARAKEET_BYTES:
            raise MediaError(f"it needs 1 GB of memory, and {spare / 1e9:.1f} GB are free")
        with ThreadPoolExecutor(1) as beside:
            beside.submit(languages.identifier)
            return Parakeet(converted_model())
    except Exception as error:  # ONNX Runtime's errors have no common base
        if options.engine == "parakeet":
            raise MediaError(f"Parakeet cannot be used: {error}") from error
        log.warning("Parakeet cannot be used, so Whisper hears every note: %s", error)
        return None
