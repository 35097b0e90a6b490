"""Whisper through faster-whisper, with the whole window: all notes on a GPU, and second hearings on the CPU."""

import threading
from collections.abc import Collection, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from midrun.common.cores import usable_cores
from midrun.media.speech.audio import RATE
from midrun.media.speech.interface import SpeechOptions
from midrun.media.speech.segments import Voice
from midrun.media.speech.whisper.confidence import Decoded, likeliest_language
from midrun.media.speech.whisper.search import BEAM, MAX_TOKENS, Grammar, token_limit


class FasterWhisper:
    def __init__(self, model: Path, options: SpeechOptions, device: str) -> None:
        self._options = options
        self._model = WhisperModel(str(model), device, compute_type="auto", cpu_threads=usable_cores(), num_workers=2)
        self.languages: list[str] = self._model.supported_languages
        if device != "cpu":  # cuBLAS and cuDNN are loaded on first use, so only a real pass shows that it works.
            self._model.encode(self._model.feature_extractor(np.zeros(RATE, np.float32)))

    def read(
        self, voice: Voice, likely: Sequence[str], only_to_confirm: Collection[str], stop: threading.Event
    ) -> Decoded | str:
        """One pass of the encoder serves both the language and the text, where `transcribe()` makes two."""
        model, is_multilingual = self._model, len(self.languages) > 1
        encoded = model.encode(pad_or_trim(model.feature_extractor(voice.samples)[:, :-1]))
        language, chance = self._options.language or "en", 1.0
        if is_multilingual and not self._options.language:
            chances = {token.strip("<|>"): each for token, each in model.model.detect_language(encoded)[0]}
            language, chance = likeliest_language(chances, likely)
        if language in only_to_confirm:
            return language
        if stop.is_set():
            raise CancelledError
        tokenizer = Tokenizer(model.hf_tokenizer, is_multilingual, "transcribe", language)
        limit = min(token_limit(voice), MAX_TOKENS // 2)
        [result] = model.model.generate(
            encoded,
            [model.get_prompt(tokenizer, [], hotwords=", ".join(self._options.vocabulary) or None)],
            beam_size=BEAM,
            max_length=2 * limit,  # It writes up to half of this.
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
            return_scores=True,
            return_no_speech_prob=True,
        )
        [tokens] = result.sequences_ids
        text, score = tokenizer.decode(tokens).strip(), result.scores[0] * len(tokens) / (len(tokens) + 1)
        ending = Grammar(tokenizer).ending([tokenizer.timestamp_begin, *tokens])
        return Decoded(text, language, chance, score, len(tokens), result.no_speech_prob, len(tokens) < limit, *ending)
