"""Whisper on a GPU, through faster-whisper. Padding costs little there, so the window is whole."""

import threading
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from faster_whisper import WhisperModel

from midrun.media.speech.audio import RATE
from midrun.media.speech.confidence import Decoded, likeliest_language
from midrun.media.speech.interface import SpeechOptions
from midrun.media.speech.segments import Voice


class GpuWhisper:
    parallel = 2

    def __init__(self, model: Path, options: SpeechOptions, device: str = "cuda") -> None:
        self._options = options
        self._model = WhisperModel(str(model), device=device, compute_type="auto", num_workers=self.parallel)
        self.languages: list[str] = self._model.supported_languages
        # cuBLAS and cuDNN are loaded on first use, so only a real pass shows that the GPU works.
        self._model.encode(self._model.feature_extractor(np.zeros(RATE, np.float32)))

    def read(self, voice: Voice, likely: Sequence[str], stop: threading.Event) -> Decoded:
        samples = voice.samples
        if self._options.language or len(self.languages) == 1:
            language, chance = self._options.language or "en", 1.0
        else:
            *_, chances = self._model.detect_language(samples)
            language, chance = likeliest_language(dict(chances), likely)
        lazy_segments, _ = self._model.transcribe(
            samples,
            language=language,
            hotwords=", ".join(self._options.vocabulary) or None,
            no_speech_threshold=None,
        )
        segments = list(lazy_segments)
        if not segments:
            return Decoded("", language, chance, score=0, tokens=0, no_speech_chance=1)
        text = "".join(segment.text for segment in segments).strip()
        score = fmean(segment.avg_logprob for segment in segments)
        tokens = sum(len(segment.tokens) for segment in segments)
        return Decoded(text, language, chance, score, tokens, segments[0].no_speech_prob)
