"""Hears segments with a Whisper model on this machine: on the GPU if one works, else on the CPU."""

import logging
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import ctranslate2
from safetensors import SafetensorError

from midrun.common.fair_threads import FairThreads
from midrun.common.model_cache import DownloadFailed
from midrun.media.errors import MediaError
from midrun.media.speech.interface import SpeechOptions
from midrun.media.speech.notes import Heard, join
from midrun.media.speech.segments import Voice
from midrun.media.speech.whisper.confidence import judge
from midrun.media.speech.whisper.cpu import CpuWhisper
from midrun.media.speech.whisper.library import FasterWhisper
from midrun.media.speech.whisper.models import ctranslate2_model

log = logging.getLogger(__name__)

SHORTEST_TO_HALVE = 12  # seconds
SHORTEST_PHRASE = 0.2  # seconds; resuming any earlier would hear the same sound for ever
UNHEARD_VOICE = 0.3  # seconds
TIMESTAMP_ERROR = 1.0  # a last timestamp is often rounded down to a whole second


class WhisperEngine:
    def __init__(self, options: SpeechOptions, threads: FairThreads) -> None:
        try:
            self._whisper = _open_whisper(ctranslate2_model(options.model), options)
        except (DownloadFailed, OSError, ValueError, KeyError, SafetensorError) as error:
            raise MediaError(f"the speech model {options.model!r} cannot be loaded: {error}") from error
        if options.language and options.language not in self._whisper.languages:
            raise MediaError(
                f"the speech language {options.language!r} is not one of the model's codes: "
                + ", ".join(sorted(self._whisper.languages))
            )
        self._threads = threads

    async def hear(
        self, voice: Voice, likely: Sequence[str], note_seconds: float, only_to_confirm: Collection[str] = ()
    ) -> Heard:
        """If it finds a language that it is `only_to_confirm`, it gives that, and no text."""
        decoded = await self._threads.run(partial(self._whisper.read, voice, likely, only_to_confirm), note_seconds)
        if isinstance(decoded, str):
            return Heard("", decoded, doubtful=False)
        # Out of tokens: a loop, or fast speech in a script that takes many tokens a word.
        if not decoded.finished and voice.clear and voice.seconds > SHORTEST_TO_HALVE:
            return join([await self.hear(half, likely, note_seconds) for half in voice.halves()])
        heard = judge(decoded, voice)
        # Whisper sometimes stops after a phrase although the voice goes on.
        if decoded.finished and decoded.stopped_at and decoded.stopped_at >= SHORTEST_PHRASE:
            beyond = voice.after(decoded.stopped_at + (0 if decoded.promised_more else TIMESTAMP_ERROR))
            if beyond.sure_seconds >= UNHEARD_VOICE:
                return join([heard, await self.hear(voice.after(decoded.stopped_at), [decoded.language], note_seconds)])
        return heard


def _open_whisper(model: Path, options: SpeechOptions) -> CpuWhisper | FasterWhisper:
    if options.device == "cuda" or (options.device == "auto" and ctranslate2.get_cuda_device_count()):
        try:
            return FasterWhisper(model, options, "cuda")
        except (RuntimeError, ValueError) as error:
            if options.device == "cuda":
                raise MediaError(f"the speech device 'cuda' does not work: {error}") from error
            log.warning("The GPU does not work, so speech runs on the CPU: %s", error)
    return CpuWhisper(model, options)
