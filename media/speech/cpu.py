"""Whisper on the CPU: faster-whisper's spectrogram and tokenizer around our own ONNX graphs."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer

from media.speech.interface import SpeechOptions
from media.speech.models import onnx_graphs
from media.speech.pieces import Voice
from media.speech.reading import Reading, rank_languages
from media.speech.search import Decoding, Floats, log_softmax
from media.speech.window import fit_window
from media.speech.workers import usable_cores

MAX_THREADS = 8  # for one piece; its matrices are too small to keep more busy
MAX_TOKENS = 448  # the decoder's positions, prompt included
ENGLISH_ONLY_SIZE = 51864  # of the vocabulary
MAX_HINT_TOKENS = 100
TOKENS_A_SECOND = 20  # above fast speech in the scripts that Whisper spells byte by byte


class CpuWhisper:
    def __init__(self, model: Path, options: SpeechOptions) -> None:
        cores = usable_cores()
        self.parallel = min(cores, max(2, cores // 2), 16)
        graphs = onnx_graphs(model)
        self._encoder = _session(graphs / "encoder.onnx", min(cores, MAX_THREADS))
        self._decoder = _session(graphs / "decoder.onnx", min(cores, MAX_THREADS))
        self._spectrogram = FeatureExtractor(feature_size=self._encoder.get_inputs()[0].shape[1])
        self._tokenizer = tokenizer = Tokenizer(
            tokenizers.Tokenizer.from_file(str(model / "tokenizer.json")), multilingual=False
        )
        size = self._decoder.get_outputs()[0].shape[1]
        self._banned = np.array([*tokenizer.non_speech_tokens, *range(tokenizer.eot + 1, size)])
        self._language_tokens = {
            tokenizer.tokenizer.id_to_token(token).strip("<|>"): token
            for token in range(tokenizer.sot + 1, tokenizer.translate)
            if size > ENGLISH_ONLY_SIZE
        }
        self.languages = list(self._language_tokens) or ["en"]
        self._language = options.language if self._language_tokens else "en"
        hints = tokenizer.encode(f" {', '.join(options.vocabulary)}.")[:MAX_HINT_TOKENS]
        self._hints = [tokenizer.sot_prev, *hints] if options.vocabulary else []

    def read(self, voice: Voice, likely: Sequence[str], stop: threading.Event) -> Reading:
        features = self._spectrogram(voice.samples, padding=0)
        limit = int(16 + TOKENS_A_SECOND * voice.sound.duration_seconds)
        window = fit_window(features)
        decoding = Decoding(self._decoder, self._encoder.run(None, window), window["audio_bias"], stop)
        [first] = np.exp(log_softmax(decoding.start([self._tokenizer.sot])))
        language, chance = self._rank_languages(first, likely)[0]
        prompt = self._prompt(language)
        best = decoding.search(
            prompt, self._tokenizer.eot, self._banned, min(limit, MAX_TOKENS - len(prompt))
        )
        text = self._tokenizer.decode(best.tokens).strip()
        return Reading(
            text, language, chance, best.score, float(first[self._tokenizer.no_speech]), best.finished
        )

    def _rank_languages(self, first: Floats, likely: Sequence[str]) -> list[tuple[str, float]]:
        if self._language:
            return [(self._language, 1.0)]
        return rank_languages(
            {code: float(first[token]) for code, token in self._language_tokens.items()}, likely
        )

    def _prompt(self, language: str) -> list[int]:
        task = [self._language_tokens[language], self._tokenizer.transcribe] if self._language_tokens else []
        return [*self._hints, self._tokenizer.sot, *task, self._tokenizer.no_timestamps]


def _session(graph: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every shape, and shapes never repeat
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Without this, eight-bit products overflow on processors that have AVX2 but no VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
