import asyncio
import queue
import random
import threading

import numpy as np
import pytest

from midrun.agent.models.base import Blind, Image, Overflow, Prompt, UserTurn
from midrun.agent.models.local import model as local
from midrun.agent.models.local.batcher import MOST_CALLS, PASS_TOKENS, Batcher, Call
from midrun.agent.models.local.network import Network, Piece
from midrun.common.work_clock import WorkClock
from tests.local_model.conftest import CONFIG, END


def reference_logits(tensors, tokens):
    """The architecture in plain arithmetic, with no cache, batch or rounding."""
    weights = {name: tensor.astype(float) for name, tensor in tensors.items()}
    turns = np.exp(1j * np.outer(range(len(tokens)), CONFIG["rope_theta"] ** -(np.arange(16) / 16)))

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * weights[name]

    def rotated(x):
        turned = (x[..., :16] + 1j * x[..., 16:]) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    x = weights["embed_tokens"][tokens]
    for index, has_positions in enumerate(CONFIG["no_rope_layers"]):
        layer = f"layers.{index}."
        h = norm(x, layer + "input_layernorm")
        q, k, v = (
            (h @ weights[f"{layer}self_attn.{name}_proj"].T).reshape(len(x), -1, 32).swapaxes(0, 1) for name in "qkv"
        )
        q, k = (rotated(q), rotated(k)) if has_positions else (q, k)
        shares = np.exp(q @ k.repeat(2, 0).swapaxes(1, 2) / 32**0.5) * np.tri(len(x))
        h = (shares / shares.sum(-1, keepdims=True)) @ v.repeat(2, 0)
        x = x + h.swapaxes(0, 1).reshape(len(x), -1) @ weights[layer + "self_attn.o_proj"].T
        h = norm(x, layer + "post_attention_layernorm")
        gate, up = (h @ weights[f"{layer}mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[layer + "mlp.down_proj"].T
    return norm(x, "norm") @ weights["embed_tokens"].T


def test_the_graph_computes_the_architecture_across_passes_and_beside_other_texts(converted, tensors):
    network, numbers = Network(converted, 100), random.Random(1)
    shared, first, second = ([numbers.randrange(END) for _ in range(count)] for count in (20, 9, 5))
    cells = numbers.sample(range(100), 34)
    network.read([Piece([], shared[:12], cells[:12], 0)])
    ours = network.read(
        [
            Piece(cells[:12], shared[12:] + first, cells[12:29], 9),
            Piece(cells[:20], second, cells[29:], 5),  # The piece before it fills some of its past.
        ]
    )
    for logits, own in zip(ours, (first, second), strict=True):
        wanted = reference_logits(tensors, shared + own)[20:]
        assert np.linalg.norm(logits - wanted) < 0.08 * np.linalg.norm(wanted)  # Eight bits cost 0.05.


def next_token(text):
    """It repeats itself, so that some guesses are right, and depends on every token before."""
    return END if sum(text) % 41 == 0 else (text[-1] + 1 + (hash(tuple(text)) % 5 == 0)) % 6


class ExactNetwork:
    """Keeps the tokens themselves in its cells, so that any wrong cell shows. With `gate`, each pass waits for it."""

    def __init__(self, capacity, gate=None):
        self.capacity, self.gate, self.cells, self.passes = capacity, gate, {}, queue.Queue()

    def read(self, pieces):
        self.passes.put(pieces)
        if self.gate:
            assert self.gate.acquire(timeout=60)
        assert all(0 <= cell < self.capacity for piece in pieces for cell in piece.cells)
        self.cells |= {cell: token for piece in pieces for cell, token in zip(piece.cells, piece.tokens, strict=True)}
        texts = [[self.cells[cell] for cell in piece.before + piece.cells] for piece in pieces]
        return [
            np.eye(END + 1)[[next_token(text[: len(text) - back]) for back in reversed(range(piece.wanted))]]
            for piece, text in zip(pieces, texts, strict=True)
        ]


def call_for(prompt, most, **options):
    return Call(prompt, most, {END}, **options)


def alone(prompt, most):
    written = []
    while len(written) < most and (token := next_token(prompt + written)) != END:
        written.append(token)
    return written


@pytest.mark.parametrize("seed", range(12))
def test_sharing_evicting_guessing_and_cancelling_change_no_answer(seed):
    numbers = random.Random(seed)
    batcher, calls, wanted = Batcher(ExactNetwork(numbers.choice([200, 600, 3000]))), [], []
    for _ in range(40):
        earlier = numbers.choice(calls).prompt[: numbers.randrange(100)] if calls else []
        more = [numbers.randrange(6) for _ in range(numbers.choice([0, 1, 70]))]
        asked = earlier + more or [1], numbers.randint(1, 30)
        wanted.append(alone(*asked))
        calls.append(call_for(*asked))
        batcher.start(calls[-1])
        if numbers.random() < 0.2:
            numbers.choice(calls).done.cancel()
    for call, written in zip(calls, wanted, strict=True):
        if not call.done.cancelled():
            call.done.result(60)
            assert call.written == written


def test_what_was_read_or_written_once_is_not_read_again():
    batcher, system = Batcher(ExactNetwork(2000)), [5, 3] * 100
    for call in (calls := [call_for([*system, 1, 1], 3), call_for([*system, 2, 2], 3)]):
        batcher.start(call)
    assert [call.done.result(60) or call.cached for call in calls] == [0, 200]
    batcher.start(step := call_for([*calls[0].prompt, *calls[0].written, 100, 100], 1))
    step.done.result(60)
    assert step.cached >= 204  # all but the last token that it wrote


def test_calls_join_and_leave_between_passes_and_the_rest_queue():
    network = ExactNetwork(100_000, gate=threading.Semaphore(0))
    batcher = Batcher(network)
    batcher.start(long := call_for([1] * 5000, 9))
    network.passes.get(timeout=60)
    for call in (calls := [call_for([100 + number], 1) for number in range(MOST_CALLS + 1)]):
        batcher.start(call)
    long.done.cancel()
    network.gate.release(3)
    calls[-1].done.result(60)
    assert [len(network.passes.get(timeout=60)) for _ in range(2)] == [MOST_CALLS, 1]
    assert len(network.cells) == PASS_TOKENS + len(calls)


def test_an_answer_never_begins_with_a_barred_token():
    barred = alone([1, 1], 1)
    Batcher(ExactNetwork(100)).start(call := call_for([1, 1], 20, never_first=barred))
    call.done.result(60)
    assert call.written[0] not in barred
    assert call.written[1:] == alone([1, 1, call.written[0]], 19)


def test_a_failed_pass_fails_its_calls_and_spoils_no_later_one(monkeypatch):
    batcher = Batcher(network := ExactNetwork(100))
    with monkeypatch.context() as failing:
        failing.setattr(network, "read", lambda pieces: 1 / 0)
        batcher.start(failed := call_for([1, 2, 3], 5))
        assert isinstance(failed.done.exception(60), ZeroDivisionError)
    batcher.start(call := call_for([1, 2, 3], 5))
    call.done.result(60)
    assert call.written == alone([1, 2, 3], 5)


@pytest.fixture
def engine(converted, monkeypatch):
    async def loaded():
        return engine

    engine = local.Engine(converted)
    monkeypatch.setattr(local, "loaded_engine", loaded)
    return engine


async def test_the_model_reports_its_usage_and_refuses_what_it_cannot_read(engine):
    model, prompt = local.LocalModel(answer_tokens=3), Prompt("Be brief.", [UserTurn(["Hello \ud83d"])])
    first, again = await model.complete(prompt), await model.complete(prompt)
    assert (first.cut_off, first.usage.output_tokens, first.usage.cached_tokens) == (True, 3, 0)
    assert again.usage.cached_tokens == again.usage.input_tokens - 1
    with pytest.raises(Overflow):
        await model.complete(Prompt("", [UserTurn(["x" * local.CONTEXT_TOKENS])]))
    with pytest.raises(Blind):
        await model.complete(Prompt("", [UserTurn([Image("data:")])]))


async def test_a_run_pays_for_its_own_tokens_and_not_for_its_wait(engine, monkeypatch):
    started, clock = asyncio.Queue(), WorkClock(100)
    monkeypatch.setattr(engine.batcher, "start", started.put_nowait)
    with clock.running():
        asking = asyncio.create_task(local.LocalModel().complete(Prompt("", [UserTurn(["Hello"])])))
    call = await started.get()
    left = clock.left
    assert clock.left == left  # It stands still.
    call.seconds = 30
    call.done.set_result(None)
    await asking
    assert left - 40 < clock.left <= left - 30
