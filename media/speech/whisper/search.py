"""Beam search over the decoder, as wide as the model is unsure and no wider."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_whisper.tokenizer import Tokenizer
from numpy.typing import NDArray

from midrun.media.speech.segments import Voice
from midrun.media.speech.whisper.network import Floats, Network

TIME_STEP = 0.02  # seconds between timestamp tokens
MAX_TOKENS = 448  # the decoder's positions, prompt included
TOKENS_A_SECOND = 30  # above fast speech in the scripts that Whisper spells byte by byte
BEAM = 5
MARGIN = 3.5  # a hypothesis this far behind the best, in log probability, is dropped


def token_limit(voice: Voice) -> int:
    return int(16 + TOKENS_A_SECOND * voice.seconds)


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()
    log_probability: float = 0.0
    slots: tuple[int, ...] = ()  # where its prompt and tokens lie in the cache
    finished: bool = False

    @property
    def score(self) -> float:
        return self.log_probability / (len(self.tokens) + 1)


class Grammar:
    """What may follow what. A transcript is phrases, each between two timestamps, and then the end.

    We need no times, but with them Whisper keeps last words that it otherwise drops.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.end: int = tokenizer.eot
        self.time_zero: int = tokenizer.timestamp_begin
        self._banned = np.array([*tokenizer.non_speech_tokens, *range(self.end + 1, self.time_zero)])

    def ending(self, tokens: Sequence[int]) -> tuple[float | None, bool]:
        """The seconds of the timestamp that ends `tokens`, if one does, and whether it opens a phrase."""
        if tokens[-1] < self.time_zero:
            return None, False
        return (tokens[-1] - self.time_zero) * TIME_STEP, len(tokens) > 2 and tokens[-2] >= self.time_zero

    def restrict(self, logits: Floats, tokens: Sequence[int]) -> None:
        """Rules out, in place, what cannot follow `tokens`. The prompt opened the first phrase."""
        logits[self._banned] = -np.inf
        times = [token for token in tokens if token >= self.time_zero]
        after_time = not tokens or tokens[-1] >= self.time_zero
        if after_time and len(times) % 2 == 0:  # a phrase has just opened
            logits[self.time_zero if tokens else self.end :] = -np.inf
            return
        if after_time:  # a phrase has just closed
            logits[: self.end] = -np.inf
        logits[self.time_zero : max(times, default=0)] = -np.inf
        # Neighbouring times are one choice, not rivals for the beam: the best takes the chances of all.
        stamps = logits[self.time_zero :]
        best, together = stamps.argmax(), np.logaddexp.reduce(stamps)
        stamps[:] = -np.inf
        if together > logits.max():
            logits[:] = -np.inf
        stamps[best] = together


class Decoding:
    """The decoder at work on one window. All hypotheses share one cache, and each sees its own slots."""

    def __init__(self, network: Network, window: Mapping[str, NDArray[Any]], stop: threading.Event) -> None:
        self._network = network
        self._stop = stop
        audio = network.run("encoder", window)
        self._audio = {f"audio{index}": value for index, value in enumerate(audio)}
        self._audio["audio_bias"] = window["audio_bias"]
        self._cache = [value[:, :0] for value in audio]

    def start(self, prompt: Sequence[int]) -> Floats:
        """Forgets every earlier token, and returns the logits of the one that follows `prompt`."""
        self._cache = [value[:, :0] for value in self._cache]
        return self._step(prompt, [range(length + 1) for length in range(len(prompt))], [len(prompt) - 1])

    def search(self, prompt: Sequence[int], grammar: Grammar, limit: int) -> Hypothesis:
        """The best text of at most `limit` tokens; it is not `finished` if none ended by then."""
        logits = self.start(prompt)
        beam = [Hypothesis(slots=tuple(range(len(prompt))))]
        finished: list[Hypothesis] = []
        for _ in range(limit):
            for hypothesis, row in zip(beam, logits, strict=True):
                grammar.restrict(row, hypothesis.tokens)
            floor = max((done.log_probability for done in finished), default=-np.inf) - MARGIN
            extensions, beam = _best_extensions(beam, logits, floor), []
            for parent, token, total in extensions:
                if token == grammar.end:
                    finished.append(Hypothesis(parent.tokens, total, finished=True))
                else:
                    slot = self._cache[0].shape[1] + len(beam)
                    beam.append(Hypothesis((*parent.tokens, token), total, (*parent.slots, slot)))
            if not beam or len(finished) >= BEAM:
                break
            logits = self._step([h.tokens[-1] for h in beam], [h.slots for h in beam], range(len(beam)))
        return max(finished or beam, key=lambda hypothesis: hypothesis.score)

    def _step(self, tokens: Sequence[int], visible: Sequence[Sequence[int]], wanted: Sequence[int]) -> Floats:
        if self._stop.is_set():
            raise CancelledError
        mask = np.full((len(tokens), self._cache[0].shape[1] + len(tokens)), -np.inf, np.float32)
        for row, slots in zip(mask, visible, strict=True):
            row[list(slots)] = 0
        inputs: dict[str, NDArray[Any]] = {
            "tokens": np.array(tokens, np.int64),
            "positions": np.array([len(slots) - 1 for slots in visible], np.int64),
            "wanted": np.array(wanted, np.int64),
            "mask": mask,
        }
        past = {f"past{index}": value for index, value in enumerate(self._cache)}
        logits, *self._cache = self._network.run("decoder", inputs | past | self._audio)
        return logits


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def _best_extensions(beam: Sequence[Hypothesis], logits: Floats, floor: float) -> list[tuple[Hypothesis, int, float]]:
    """Parent, next token and total log probability of the few best ways on."""
    totals = (log_softmax(logits) + np.array([[h.log_probability] for h in beam], np.float32)).ravel()
    close = np.flatnonzero(totals >= max(totals.max() - MARGIN, floor))
    best = close[np.argsort(-totals[close])[:BEAM]]
    size = logits.shape[1]
    return [(beam[index // size], int(index % size), float(totals[index])) for index in best]
