"""Takes all open calls forward together, pass by pass. Between passes, calls join, end and are cancelled."""

import time
from collections import deque
from collections.abc import Container
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from midrun.agent.models.local.network import Network, Piece
from midrun.agent.models.local.prefix_tree import PrefixTree

PASS_TOKENS = 64
"""Prompts are read in passes of this many. More would be no faster, and a cancellation waits for the pass."""
MOST_CALLS = 8
GUESSES = 3
"""A pass spends its time fetching weights, so a few more tokens in it cost little."""


@dataclass(eq=False)
class Call:
    prompt: list[int]
    most_tokens: int
    stops: Container[int]
    """Tokens that end it, and are not kept."""
    never_first: list[int] = field(default_factory=list)
    """Tokens that it may not begin with."""
    written: list[int] = field(default_factory=list)
    cached: int | None = None
    """How many tokens of the prompt it found read."""
    seconds: float = 0
    """Its share of the passes that it was in."""
    done: Future[None] = field(default_factory=Future)
    """Cancel this to stop the call."""

    @property
    def most_cells(self) -> int:
        return len(self.prompt) + self.most_tokens


class Batcher:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._tree = PrefixTree(network.capacity)
        self._queue: deque[Call] = deque()
        self._thread = ThreadPoolExecutor(1, "model")

    def start(self, call: Call) -> None:
        """Its `most_cells` must fit the network's capacity."""
        self._queue.append(call)
        self._thread.submit(self._work)

    def _work(self) -> None:
        calls: list[Call] = []
        while calls := self._admitted([call for call in calls if not call.done.done()]):
            try:
                self._take_pass(calls)
            except Exception as error:
                self._tree.clear()  # It names cells that were never filled.
                for call in calls:
                    _end(call, error)

    def _admitted(self, calls: list[Call]) -> list[Call]:
        """In order of arrival, and only as many as cannot push each other out of the cache."""
        while self._queue and len(calls) < MOST_CALLS:
            if self._queue[0].done.cancelled():
                self._queue.popleft()
            elif sum(call.most_cells for call in [*calls, self._queue[0]]) > self._network.capacity:
                break
            else:
                calls.append(self._queue.popleft())
        return calls

    def _take_pass(self, calls: list[Call]) -> None:
        began_at, room = time.monotonic(), PASS_TOKENS
        pieces: dict[Call, Piece] = {}
        for call in calls:
            if call.written or room > 0:
                pieces[call] = self._next_piece(call, max(room, 1), GUESSES // len(calls))
                room -= len(pieces[call].tokens)
        logits = self._network.read(list(pieces.values()))
        seconds_a_token = (time.monotonic() - began_at) / (PASS_TOKENS - room)
        for (call, piece), rows in zip(pieces.items(), logits, strict=True):
            call.seconds += seconds_a_token * len(piece.tokens)
            if not call.written:
                rows[:, call.never_first] = -inf
            _write(call, rows.argmax(-1).tolist(), piece.tokens[len(piece.tokens) - piece.wanted + 1 :])

    def _next_piece(self, call: Call, room: int, guesses: int) -> Piece:
        text = call.prompt + call.written
        known = len(self._tree.find(text[:-1]))  # The last token is always read, for its prediction.
        call.cached = known if call.cached is None else call.cached
        if known + room < len(text):
            text, wanted = text[: known + room], 0
        else:
            guessed = _guess(text, min(guesses, call.most_cells - len(text))) if call.written else []
            text, wanted = text + guessed, 1 + len(guessed)
        cells = self._tree.add(text)
        return Piece(cells[:known], text[known:], cells[known:], wanted)


def _write(call: Call, predicted: list[int], guessed: list[int]) -> None:
    """A prediction counts only if the guesses before it were right, so guessing changes no answer."""
    for index, token in enumerate(predicted):
        if token not in call.stops:
            call.written.append(token)
        if token in call.stops or len(call.written) == call.most_tokens:
            _end(call)
        if call.done.done() or guessed[index : index + 1] != [token]:
            return


def _guess(text: list[int], count: int) -> list[int]:
    """Answers quote: what followed the last time that the text ended as it does now."""
    for length in (3, 2):
        ending = text[-length:]
        for end in range(len(text) - 1, length - 1, -1):
            if text[end - length : end] == ending:
                return text[end : end + count]
    return []


def _end(call: Call, error: Exception | None = None) -> None:
    with suppress(InvalidStateError):  # It was cancelled during the pass.
        if error:
            call.done.set_exception(error)
        else:
            call.done.set_result(None)
