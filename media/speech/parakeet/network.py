"""Runs Parakeet: one encoder pass, and a greedy walk through its frames. All threads share one copy of the weights."""

import json
import re
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from midrun.common.cores import usable_cores
from midrun.common.model_cache import cached, downloaded
from midrun.common.onnx_sessions import eight_bits_overflow, open_session
from midrun.media.speech.parakeet.features import spectrogram

REPOSITORY = "nvidia/parakeet-tdt-0.6b-v3"
GRAPHS_VERSION = 1  # raise it when graphs.py changes what it writes
BLANK = 8192
MOST_TOKENS_A_FRAME = 10
WORD_START = "▁"


@dataclass(frozen=True)
class Token:
    text: str
    """It begins with a space where a word does."""
    log_probability: float


def converted_model() -> Path:
    bits = 7 if eight_bits_overflow() else 8  # A guard against the overflow would cost a third of the speed.

    def write(target: Path) -> None:
        from midrun.media.speech.parakeet.graphs import write_graphs  # onnx is slow to import

        about = "2.5 GB to download; by NVIDIA, CC BY 4.0"
        with downloaded(REPOSITORY, ["model.safetensors", "tokenizer.json"], about) as source:
            write_graphs(source / "model.safetensors", target, bits)
            vocabulary = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
        (target / "tokens.json").write_text(json.dumps(sorted(vocabulary, key=vocabulary.get)))

    return cached(f"speech/{REPOSITORY.replace('/', '--')}-int{bits}-onnx{GRAPHS_VERSION}", write)


class Parakeet:
    def __init__(self, model: Path) -> None:
        self._encoder = open_session(model / "encoder.onnx", usable_cores())
        self._predictor = open_session(model / "predictor.onnx", 1)
        self._joint = open_session(model / "joint.onnx", 1)
        tokens = json.loads((model / "tokens.json").read_text())
        self._texts = ["" if re.fullmatch("<.+>", token) else token.replace(WORD_START, " ") for token in tokens]

    def encode(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        frames: NDArray[np.float32] = self._encoder.run(None, {"features": spectrogram(samples)[None, None]})[0]
        return frames

    def decode(self, frames: NDArray[np.float32], abandoned: threading.Event) -> Iterator[Token]:
        prediction, state = self._predict(BLANK, [np.zeros_like(frames[:1])] * 4)
        at = tokens_here = 0
        while at < len(frames):
            if abandoned.is_set():
                raise CancelledError
            [[logits]] = self._joint.run(None, {"sum": frames[at] + prediction})
            scores, duration = logits[: BLANK + 1], int(logits[BLANK + 1 :].argmax())
            if (token := int(scores.argmax())) != BLANK:
                yield Token(self._texts[token], -float(np.log(np.exp(scores - scores[token]).sum())))
                prediction, state = self._predict(token, state)
                tokens_here += 1
            if duration or token == BLANK or tokens_here == MOST_TOKENS_A_FRAME:
                at, tokens_here = at + max(duration, 1), 0

    def _predict(
        self, token: int, state: list[NDArray[np.float32]]
    ) -> tuple[NDArray[np.float32], list[NDArray[np.float32]]]:
        inputs = {f"state{index}": value for index, value in enumerate(state)}
        prediction, *state = self._predictor.run(None, inputs | {"token": np.array([token], np.int64)})
        return prediction, state
