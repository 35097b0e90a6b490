"""A span and a price for each call of a model."""

from typing import Any
from urllib.parse import urlsplit

from opentelemetry.trace import SpanKind

from midrun.agent.models.base import AssistantTurn, Model, Prompt, Response, UserTurn
from midrun.agent.models.settings import ModelSettings
from midrun.common import tracing


class MeteredModel:
    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._model = model
        self._price = settings.price
        host = urlsplit(settings.base_url or "").hostname or (settings.api_key and "api.openai.com")
        self._attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai" if host else "local",
            "gen_ai.request.model": model.name,
        } | ({"server.address": host} if host else {})

    @property
    def name(self) -> str:
        return self._model.name

    async def complete(self, prompt: Prompt) -> Response:
        with tracing.span(f"chat {self.name}", self._attributes, kind=SpanKind.CLIENT) as span:
            tracing.record_content(span, "gen_ai.system_instructions", lambda: [_text(prompt.system)])
            tracing.record_content(
                span, "gen_ai.input.messages", lambda: [m for turn in prompt.turns for m in _messages(turn)]
            )
            response = await self._model.complete(prompt)
            usage = response.usage
            usage.cost = self._price.of(usage) if self._price else 0
            reason = "length" if response.cut_off else "tool_call" if response.calls else "stop"
            span.set_attributes(
                {
                    "gen_ai.response.finish_reasons": [reason],
                    "gen_ai.usage.input_tokens": usage.input_tokens,
                    "gen_ai.usage.output_tokens": usage.output_tokens,
                    "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                    "midrun.cost": usage.cost,
                }
            )
            said = AssistantTurn(response.text, response.calls)
            tracing.record_content(
                span, "gen_ai.output.messages", lambda: [_messages(said)[0] | {"finish_reason": reason}]
            )
            return response


def _messages(turn: UserTurn | AssistantTurn) -> list[dict[str, Any]]:
    """Pictures are left out."""
    if isinstance(turn, UserTurn):
        return [{"role": "user", "parts": [_text(part) for part in turn.parts if isinstance(part, str)]}]
    calls = [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments} for each in turn.calls
    ]
    results = [{"type": "tool_call_response", "id": each.id, "response": each.result} for each in turn.calls]
    said = {"role": "assistant", "parts": [_text(turn.text)] * bool(turn.text) + calls}
    return [said, {"role": "tool", "parts": results}] if results else [said]


def _text(content: str) -> dict[str, str]:
    return {"type": "text", "content": content}
