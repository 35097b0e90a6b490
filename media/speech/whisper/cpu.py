"""Whisper on the CPU: one short encoder pass serves the language and the text. faster-whisper hears close calls."""

import threading
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import tokenizers
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer

from midrun.common.cores import usable_cores
from midrun.media.speech.interface import SpeechOptions
from midrun.media.speech.segments import Voice
from midrun.media.speech.whisper.confidence import SURE_OF_LANGUAGE, Decoded, likeliest_language
from midrun.media.speech.whisper.encoder_input import fit_window, spectrogram
from midrun.media.speech.whisper.library import FasterWhisper
from midrun.media.speech.whisper.models import onnx_graphs
from midrun.media.speech.whisper.network import Floats, Network
from midrun.media.speech.whisper.search import MAX_TOKENS, Decoding, Grammar, log_softmax, token_limit

# How much of the window can be left out depends on the model. Others get all of it.
MEASURED_WITH_SAMPLED_PADDING = {"small", "openai/whisper-small"}
ENGLISH_ONLY_VOCABULARY = 51864
MAX_HINT_TOKENS = 100


class CpuWhisper:
    def __init__(self, model: Path, options: SpeechOptions) -> None:
        self._model, self._options = model, options
        self._second: FasterWhisper | None = None
        self._opening_second = threading.Lock()
        self._samples_padding = options.model in MEASURED_WITH_SAMPLED_PADDING
        self._network = Network(onnx_graphs(model), usable_cores())
        self._extractor = FeatureExtractor(feature_size=self._network.bands)
        vocabulary = tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))
        self._tokenizer = tokenizer = Tokenizer(vocabulary, multilingual=False)
        self._grammar = Grammar(tokenizer)
        multilingual = self._network.vocabulary_size > ENGLISH_ONLY_VOCABULARY
        tokens = range(tokenizer.sot + 1, tokenizer.translate) if multilingual else ()
        self._language_tokens = {str(vocabulary.id_to_token(token)).strip("<|>"): token for token in tokens}
        self.languages: list[str] = list(self._language_tokens) or ["en"]
        self._language = options.language if multilingual else "en"
        hints = tokenizer.encode(f" {', '.join(options.vocabulary)}.")[:MAX_HINT_TOKENS]
        self._hints = [tokenizer.sot_prev, *hints] if options.vocabulary else []

    def read(
        self, voice: Voice, likely: Sequence[str], only_to_confirm: Collection[str], stop: threading.Event
    ) -> Decoded | str:
        with self._network.one_segment():
            features = spectrogram(voice.samples, self._extractor)
            limit = token_limit(voice)
            decoding = Decoding(self._network, fit_window(features, whole=not self._samples_padding), stop)
            opening = self._opening(decoding)
            language, chance = self._choose_language(opening, likely)
            if language in only_to_confirm:
                return language
            is_close_call = chance < SURE_OF_LANGUAGE and self._samples_padding and voice.clear
            decoded = None if is_close_call else self._decode(decoding, opening, language, chance, limit)
        # The sampled padding is close enough, unless the call is close too.
        if decoded and not (decoded.unsure and self._samples_padding and voice.clear):
            return decoded
        with self._opening_second:
            self._second = self._second or FasterWhisper(self._model, self._options, "cpu")
        return self._second.read(voice, likely, only_to_confirm, stop)

    def _opening(self, decoding: Decoding) -> Floats:
        """The chances of the first token, which names the language or says that there is no speech."""
        chances: Floats = np.exp(log_softmax(decoding.start([self._tokenizer.sot])))[0]
        return chances

    def _decode(self, decoding: Decoding, opening: Floats, language: str, chance: float, limit: int) -> Decoded:
        task = [self._language_tokens[language], self._tokenizer.transcribe] if self._language_tokens else []
        prompt = [*self._hints, self._tokenizer.sot, *task, self._grammar.time_zero]
        best = decoding.search(prompt, self._grammar, min(limit, MAX_TOKENS - len(prompt)))
        text = self._tokenizer.decode(best.tokens).strip()
        no_speech = float(opening[self._tokenizer.no_speech])
        ending = self._grammar.ending(best.tokens)
        return Decoded(text, language, chance, best.score, len(best.tokens), no_speech, best.finished, *ending)

    def _choose_language(self, opening: Floats, likely: Sequence[str]) -> tuple[str, float]:
        if self._language:
            return self._language, 1.0
        return likeliest_language(
            {code: float(opening[token]) for code, token in self._language_tokens.items()}, likely
        )
