"""Gets a usable response from a language model, asking again differently where the first try gives none."""

from dataclasses import replace

from midrun.agent.loop.prompts import AFTER_TOOLS, Limits, Prompts, has_images
from midrun.agent.models.base import Blind, Context, ImagesRejected, Model, ModelError, Overflow, Response
from midrun.agent.text import cut
from midrun.memory.values import Entry, Note

SHRINK = 0.6
SMALLEST_BUDGET = 200
FURTHER_TRIES = 2

WAS_EMPTY = "Your last response was empty. Reply to the messages above."
WAS_CUT_OFF = "Your last response hit the length limit and was NOT sent. Give a much shorter one."


class ModelResponder:
    def __init__(self, model: Model, prompts: Prompts, limits: Limits) -> None:
        self._model = model
        self._prompts = prompts
        self.limits = limits
        """Narrowed as the server shows what it really takes."""

    @property
    def name(self) -> str:
        return self._model.name

    async def respond(self, context: Context) -> Response:
        response = await self._complete(context)
        for _ in range(FURTHER_TRIES):
            if not response.cut_off and (response.calls or response.text):
                return response
            hint = Entry(context.run_after + 1, None, Note(WAS_CUT_OFF if response.cut_off else WAS_EMPTY))
            response = await self._complete(replace(context, history=[*context.history, hint]))
        if response.cut_off and response.calls:
            raise ModelError("the model's responses were cut off inside a tool call")
        if not (response.calls or response.text):
            raise ModelError("the model's responses were empty")
        return replace(response, text=response.text + "…") if response.cut_off else response

    async def _complete(self, context: Context) -> Response:
        limits = self.limits
        while True:
            prompt = await self._prompts.build(context, limits)
            try:
                response = await self._model.complete(prompt)
                break
            except ImagesRejected as error:
                if not prompt.has_images:
                    raise
                limits = replace(limits, vision=False)
                if isinstance(error, Blind):
                    self.limits = replace(self.limits, vision=False)
            except Overflow:
                tokens = int(min(prompt.tokens, limits.tokens) * SHRINK)
                if tokens < SMALLEST_BUDGET:
                    raise
                limits = replace(limits, tokens=tokens, strict=True)
        if limits.strict and not any(map(has_images, context.history)):
            # A request with images says little about the limit, since their cost in tokens is a guess.
            self.limits = replace(self.limits, tokens=max(limits.tokens, self.limits.tokens // 2))
        context.usage.add(response.usage)
        # A small model can parrot the filler that stands in its earlier turns.
        return replace(response, text=cut(response.text.strip().removeprefix(AFTER_TOOLS).strip(), 1_000_000))
