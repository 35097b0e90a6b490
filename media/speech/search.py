"""Beam search over the decoder, as wide as the model is unsure and no wider."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

Floats = NDArray[np.float32]

BEAM = 5
MARGIN = 2.5  # a hypothesis this far behind the best, in log probability, is dropped


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()
    log_probability: float = 0.0
    slots: tuple[int, ...] = ()  # where its prompt and tokens lie in the cache
    finished: bool = False

    @property
    def score(self) -> float:
        return self.log_probability / (len(self.tokens) + 1)


class Decoding:
    """The decoder at work on one window. All hypotheses share one cache, and each sees its own slots."""

    def __init__(
        self, decoder: InferenceSession, audio: Sequence[Floats], bias: Floats, stop: threading.Event
    ) -> None:
        self._decoder = decoder
        self._stop = stop
        self._audio = {"audio_bias": bias} | {f"audio{index}": value for index, value in enumerate(audio)}
        self._empty_cache = [value[:, :0] for value in audio]
        self._cache = self._empty_cache

    def start(self, prompt: Sequence[int]) -> Floats:
        """Forgets every earlier token, and returns the logits of the one that follows `prompt`."""
        self._cache = self._empty_cache
        return self._step(prompt, [range(length + 1) for length in range(len(prompt))], [len(prompt) - 1])

    def search(self, prompt: Sequence[int], end: int, banned: Sequence[int], limit: int) -> Hypothesis:
        """The best text of at most `limit` tokens; it is not `finished` if none ended by then."""
        logits = self.start(prompt)
        logits[:, end] = -np.inf
        banned_tokens = np.array(banned)
        beam = [Hypothesis(slots=tuple(range(len(prompt))))]
        finished: list[Hypothesis] = []
        for _ in range(limit):
            logits[:, banned_tokens] = -np.inf
            parents, beam = beam, []
            slot = self._cache[0].shape[1]
            for parent, token, total in _best_extensions(parents, logits):
                if token == end:
                    finished.append(Hypothesis(parent.tokens, total, finished=True))
                else:
                    beam.append(Hypothesis((*parent.tokens, token), total, (*parent.slots, slot + len(beam))))
            if not beam or (
                finished and beam[0].log_probability < max(f.log_probability for f in finished) - MARGIN
            ):
                break
            logits = self._step([h.tokens[-1] for h in beam], [h.slots for h in beam], range(len(beam)))
        return max(finished or beam, key=lambda hypothesis: hypothesis.score)

    def _step(self, tokens: Sequence[int], visible: Sequence[Sequence[int]], wanted: Sequence[int]) -> Floats:
        if self._stop.is_set():
            raise CancelledError
        mask = np.full((len(tokens), self._cache[0].shape[1] + len(tokens)), -np.inf, np.float32)
        for row, slots in zip(mask, visible, strict=True):
            row[list(slots)] = 0
        inputs = {
            "tokens": np.array(tokens, np.int64),
            "positions": np.array([len(slots) - 1 for slots in visible], np.int64),
            "wanted": np.array(wanted, np.int64),
            "mask": mask,
        }
        past = {f"past{index}": value for index, value in enumerate(self._cache)}
        logits: Floats
        logits, *self._cache = self._decoder.run(None, inputs | past | self._audio)
        return logits


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def _best_extensions(beam: Sequence[Hypothesis], logits: Floats) -> list[tuple[Hypothesis, int, float]]:
    totals = (log_softmax(logits) + np.array([[h.log_probability] for h in beam], np.float32)).ravel()
    close = np.flatnonzero(totals >= totals.max() - MARGIN)
    best = close[np.argsort(-totals[close])[:BEAM]]
    size = logits.shape[1]
    return [(beam[index // size], int(index % size), float(totals[index])) for index in best]
