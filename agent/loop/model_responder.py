"""Gets a usable response from a language model, asking again differently where the first try gives none."""

from dataclasses import replace

from midrun.agent.loop.learned_limits import LearnedLimits, dropped_share, narrowed
from midrun.agent.loop.prompts import Limits, Prompts
from midrun.agent.loop.wording import AFTER_TOOLS
from midrun.agent.models.base import (
    Blind,
    Context,
    GarbledCall,
    Model,
    ModelError,
    Overflow,
    Prompt,
    Rejected,
    Response,
    UserTurn,
)
from midrun.agent.models.raw_text import is_tool_call, without_reasoning
from midrun.agent.text import cut
from midrun.common.breaker import Breaker
from midrun.common.events import EventLog
from midrun.common.trouble import Outage, OwnFault
from midrun.memory.values import Entry, Note

FURTHER_TRIES = 2

WAS_EMPTY = "Your last response was empty. Reply to the messages above."
WAS_CUT_OFF = "Your last response hit the length limit and was NOT sent. Give a much shorter one."
WAS_GARBLED = (
    "Your last response was a tool call written as text. It was NOT run or sent. "
    "Call the tool through the tool interface, or reply in plain words."
)
LEFT_OUT_FLAG = "The model's provider rejects part of this conversation, so the agent answered without it."

_GIVING_UP = {
    WAS_EMPTY: "the model's responses were empty",
    WAS_CUT_OFF: "the model's responses were cut off inside a tool call",
    WAS_GARBLED: "the model wrote its tool calls as text; check that its server parses them",
}

log = EventLog("midrun.model")


class ModelResponder:
    def __init__(self, model: Model, prompts: Prompts, limits: Limits, breaker: Breaker) -> None:
        self.limits = LearnedLimits(limits)
        self._model = model
        self._prompts = prompts
        self._breaker = breaker

    @property
    def name(self) -> str:
        return self._model.name

    async def respond(self, context: Context) -> Response:
        key = (context.session_id, context.run_after, context.in_chat)
        try:
            return await self._breaker.call(key, lambda: self._respond(context), neutral=lambda: self._neutral(context))
        except OwnFault as error:
            raise ModelError(f"{error}, though it serves other requests") from None

    async def _respond(self, context: Context) -> Response:
        asking = context
        for _ in range(1 + FURTHER_TRIES):
            try:
                response = await self._complete(asking)
                hint = _complaint(response, context)
            except GarbledCall:
                response, hint = Response(), WAS_GARBLED
            if hint is None:
                return response
            asking = replace(context, history=[*context.history, Entry(context.run_after + 1, None, Note(hint))])
        if hint == WAS_CUT_OFF and not response.calls:
            return replace(response, text=response.text + "…")
        raise ModelError(_GIVING_UP[hint or WAS_EMPTY])

    async def _complete(self, context: Context) -> Response:
        """Narrows the request until the provider takes it. Nothing stored is changed."""
        limits, is_provider_sound, is_blind = self.limits.of(context), False, False
        while True:
            prompt = await self._prompts.build(context, limits)
            try:
                response = await self._complete_whole(prompt, context)
                break
            except Rejected as error:
                if not (is_provider_sound or isinstance(error, Overflow | Blind)):
                    await self._neutral(context)
                    is_provider_sound = True
                    continue  # The same again, since the provider may have recovered only just now.
                is_blind |= isinstance(error, Blind)
                if (narrower := narrowed(limits, prompt, context, error)) is None:
                    await self._neutral(context)
                    raise
                limits = narrower
        self.limits.remember(context, limits, is_blind=is_blind)
        # A small model can parrot the filler that stands in its earlier turns.
        text = without_reasoning(cut(response.text, 1_000_000)).removeprefix(AFTER_TOOLS).strip()
        return replace(response, text=text, flag=None if limits.leave_out == "nothing" else LEFT_OUT_FLAG)

    async def _complete_whole(self, prompt: Prompt, context: Context) -> Response:
        """Ollama drops what does not fit its context without a word, and only its count of tokens shows that."""
        response = await self._model.complete(prompt)
        context.usage.add(response.usage)
        read = response.usage.input_tokens
        # A server that gives every request the same count counts nothing.
        if (share := dropped_share(prompt, read)) and (await self._neutral(context)).usage.input_tokens != read:
            log.warning("the model read only part of a request; lower model.context_tokens", extra={"tokens": read})
            raise Overflow(f"the model read only {read} tokens of the request", share=1 - share)
        return response

    async def _neutral(self, context: Context) -> Response:
        """A request with nothing of the conversation in it. If that is refused too, the set-up is at fault."""
        try:
            response = await self._model.complete(Prompt(context.instructions, [UserTurn(["Say OK."])], context.tools))
        except GarbledCall:
            return Response()
        except Rejected as error:
            raise Outage(str(error), needs_person=True) from None
        context.usage.add(response.usage)
        return response


def _complaint(response: Response, context: Context) -> str | None:
    if response.calls:
        return WAS_CUT_OFF if response.cut_off else None
    if not response.text:
        return WAS_EMPTY
    if is_tool_call(response.text, [tool.name for tool in context.tools]):
        return WAS_GARBLED
    return WAS_CUT_OFF if response.cut_off else None
