"""Whisper on the CPU: one encoder pass serves both the language and the text."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer

from midrun.common.cores import usable_cores
from midrun.media.speech.confidence import Decoded, likeliest_language
from midrun.media.speech.encoder_input import fit_window, spectrogram
from midrun.media.speech.interface import SpeechOptions
from midrun.media.speech.models import onnx_graphs
from midrun.media.speech.network import Floats, Network
from midrun.media.speech.search import Decoding, Grammar, log_softmax
from midrun.media.speech.segments import Voice

# How much of the window can be left out depends on the model. Others get all of it.
MEASURED_WITH_SAMPLED_PADDING = {"small", "openai/whisper-small"}
MAX_PARALLEL = 16  # each long segment at work holds a few hundred megabytes
ENGLISH_ONLY_VOCABULARY = 51864
MAX_TOKENS = 448  # the decoder's positions, prompt included
MAX_HINT_TOKENS = 100
TOKENS_A_SECOND = 30  # above fast speech in the scripts that Whisper spells byte by byte


class CpuWhisper:
    def __init__(self, model: Path, options: SpeechOptions) -> None:
        self.parallel = min(usable_cores(), MAX_PARALLEL)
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

    def read(self, voice: Voice, likely: Sequence[str], stop: threading.Event) -> Decoded:
        with self._network.one_segment():
            features = spectrogram(voice.samples, self._extractor)
            limit = int(16 + TOKENS_A_SECOND * voice.seconds)
            window = fit_window(features, whole=not self._samples_padding)
            decoded = self._decode(Decoding(self._network, window, stop), likely, limit)
            # The sampled padding is close enough, unless the call is close too.
            if self._samples_padding and decoded.unsure and voice.clear:
                window = fit_window(features, whole=True)
                decoded = self._decode(Decoding(self._network, window, stop), likely, limit)
            return decoded

    def _decode(self, decoding: Decoding, likely: Sequence[str], limit: int) -> Decoded:
        [opening] = np.exp(log_softmax(decoding.start([self._tokenizer.sot])))
        language, chance = self._choose_language(opening, likely)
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
