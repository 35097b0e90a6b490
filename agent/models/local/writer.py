"""Text in, text out: has the model go on from one prompt, as often as a response takes."""

import asyncio
import re
from dataclasses import dataclass, field
from pathlib import Path

from tokenizers import Tokenizer

from midrun.agent.models.base import Overflow
from midrun.agent.models.local import template
from midrun.agent.models.local.batcher import Batcher, Call
from midrun.agent.models.local.network import Network
from midrun.common.work_clock import refund, waiting
from midrun.memory.values import Usage

CONTEXT_TOKENS = 8192
"""The model knows longer ones, but a processor would take many minutes to read them."""
CACHE_TOKENS = 12_288
SENTENCE_TOKENS = 30

# The vocabulary writes a line break as Ċ, and a space as Ġ.
_SENTENCE_END = re.compile(r'Ċ|\."?$|^<.+>$')


class Engine:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.batcher = Batcher(Network(folder, CACHE_TOKENS))
        vocabulary = self.tokenizer.get_vocab()
        self.ends = {vocabulary[template.END]}
        self.sentence_ends = {number for token, number in vocabulary.items() if _SENTENCE_END.search(token)}
        self.beginning_with = {
            mark: [number for token, number in vocabulary.items() if token.lstrip("Ġ").startswith(mark)]
            for mark in "[{<"
        }


@dataclass
class Writer:
    """Each method's `cue` is added to the prompt for that once. They raise Overflow."""

    engine: Engine
    prompt: str
    answer_tokens: int
    usage: Usage = field(default_factory=Usage)
    was_cut_off: bool = False

    async def sentence(self, cue: str, most: int = SENTENCE_TOKENS) -> str:
        return await self._write(cue, most, self.engine.sentence_ends, "")

    async def first_token(self, cue: str, never_first: str) -> str:
        return await self._write(cue, 1, self.engine.ends, never_first)

    async def response(self, cue: str, never_first: str = "") -> str:
        """`never_first` holds those of `[`, `{` and `<` that it may not begin with."""
        return await self._write(cue, self.answer_tokens, self.engine.ends, never_first)

    async def _write(self, cue: str, most: int, stops: set[int], never_first: str) -> str:
        tokens = (await asyncio.to_thread(self.engine.tokenizer.encode, self.prompt + cue)).ids
        if len(tokens) > (room := CONTEXT_TOKENS - max(most, self.answer_tokens)):
            raise Overflow(f"the embedded model reads at most {room} tokens", share=0.9 * room / len(tokens))
        barred = [token for mark in never_first for token in self.engine.beginning_with[mark]]
        self.engine.batcher.start(call := Call(tokens, most, stops, barred))
        try:
            with waiting():
                await asyncio.wrap_future(call.done)
        finally:
            refund(-call.seconds)  # A run pays for its own tokens, and not for the queue or the rest of a batch.
        if not self.usage.input_tokens:
            self.usage = Usage(len(tokens), 0, call.cached or 0)
        self.usage.output_tokens += len(call.written)
        self.was_cut_off = len(call.written) == most
        return self.engine.tokenizer.decode(call.written, skip_special_tokens=False)
