"""The embedded model behind the interface of every other."""

import asyncio
import re
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer

from midrun.agent.models.base import Blind, Overflow, Prompt, Response
from midrun.agent.models.local import template, weights
from midrun.agent.models.local.batcher import Batcher, Call
from midrun.agent.models.local.network import Network
from midrun.common.model_cache import cache_folder
from midrun.common.trouble import Outage
from midrun.common.work_clock import refund, waiting
from midrun.memory.values import Usage

CONTEXT_TOKENS = 8192
"""The model knows longer ones, but a processor would take many minutes to read them."""
CACHE_TOKENS = 12_288
ANSWER_TOKENS = 512

_SENTENCE_END = re.compile(r'Ċ|\."?$|^<.+>$')  # The vocabulary writes a line break as Ċ, and a space as Ġ.


@dataclass(frozen=True)
class Engine:
    tokenizer: Tokenizer
    batcher: Batcher
    opening_brackets: list[int]

    @classmethod
    def load(cls, folder: Path) -> "Engine":
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        vocabulary = tokenizer.get_vocab()
        ends = {number for token, number in vocabulary.items() if _SENTENCE_END.search(token)}
        brackets = [number for token, number in vocabulary.items() if token.lstrip("Ġ").startswith(("[", "{"))]
        return cls(tokenizer, Batcher(Network(folder, CACHE_TOKENS), vocabulary[template.END], ends), brackets)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=False)


class LocalModel:
    name = weights.NAME

    def __init__(self, answer_tokens: int = ANSWER_TOKENS) -> None:
        self._answer_tokens = min(answer_tokens, CONTEXT_TOKENS // 2)

    async def complete(self, prompt: Prompt) -> Response:
        if prompt.images:
            raise Blind("the embedded model takes no images")
        with waiting():
            engine = await loaded_engine()
        opening, *cues = template.cues(prompt)
        tokens = await asyncio.to_thread(engine.encode, template.render(prompt) + opening)
        # An agent would copy the notes in square brackets, or call tools that it made up. Others may be asked for JSON.
        never_first = engine.opening_brackets if prompt.tools else []
        call = Call(tokens, self._answer_tokens, [engine.encode(cue) for cue in cues], never_first)
        if call.most_cells > CONTEXT_TOKENS:
            share = 0.9 * (CONTEXT_TOKENS - self._answer_tokens) / len(tokens)
            raise Overflow(f"the embedded model takes {CONTEXT_TOKENS} tokens, its answer included", share=share)
        engine.batcher.start(call)
        try:
            with waiting():
                await asyncio.wrap_future(call.done)
        finally:
            refund(-call.seconds)  # A run pays for its own tokens, and not for the queue or the rest of a batch.
        planned = call.prompt[len(tokens) :]
        text, calls = template.parse(engine.decode(call.written))
        # Shown again with its calls, the plan keeps the next step on course, and all of this one in the cache.
        plan = (opening + engine.decode(planned)).removesuffix(template.THOUGHT_OVER)
        usage = Usage(len(tokens), len(planned) + len(call.written), call.cached or 0)
        vendor = {template.PLAN: plan} if plan and calls else {}
        return Response(text, calls, vendor, usage, cut_off=len(call.written) == self._answer_tokens)


async def loaded_engine() -> Engine:
    """All agents of a process share one. Raises Outage, and the next call tries again."""
    try:
        return await asyncio.wrap_future(_loading())
    except Outage:
        _loading.cache_clear()
        raise


@cache
def _loading() -> Future[Engine]:
    loading: Future[Engine] = Future()
    loading.set_running_or_notify_cancel()  # It goes on when the call that began it is cancelled.

    def load() -> None:
        try:
            loading.set_result(Engine.load(weights.converted_model()))
        except Outage as outage:
            loading.set_exception(outage)
        except Exception as error:  # ONNX Runtime's errors have no common base
            folder = cache_folder(weights.KEY)
            cause = f"the embedded model cannot be loaded; delete {folder} to fetch it anew: {error}"
            loading.set_exception(Outage(cause, needs_person=True))

    threading.Thread(target=load, name="model-loading", daemon=True).start()  # A download must not hold up an exit.
    return loading
