"""The Responses API, used without server-side state: midrun's store is the only record."""

from typing import Any

from midrun.agent.models.base import AssistantTurn, Image, Prompt, Rejected, Response, UserTurn
from midrun.agent.models.endpoint import Endpoint
from midrun.agent.models.wire_calls import tool_call, wire_arguments
from midrun.agent.text import tool_name
from midrun.memory.values import ToolCall, Usage


class ResponsesModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    @property
    def name(self) -> str:
        return self._endpoint.options.name

    async def complete(self, prompt: Prompt) -> Response:
        body = {
            "instructions": prompt.system,
            "input": [item for turn in prompt.turns for item in self._items(turn)],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if prompt.tools:
            body["tools"] = [{"type": "function", "strict": False, **vars(tool)} for tool in prompt.tools]
        return self._parse(await self._endpoint.post("/responses", body))

    def _items(self, turn: UserTurn | AssistantTurn) -> list[dict[str, Any]]:
        if isinstance(turn, UserTurn):
            return [{"role": "user", "content": [_part(part) for part in turn.parts]}]
        items = list(turn.vendor.get(f"responses:{self.name}", []))
        if turn.text:
            items.append({"role": "assistant", "content": turn.text, **turn.vendor.get(f"message:{self.name}", {})})
        items += [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": tool_name(call.name),
                "arguments": wire_arguments(call),
            }
            for call in turn.calls
        ]
        return items + [
            {"type": "function_call_output", "call_id": call.id, "output": call.result} for call in turn.calls
        ]

    def _parse(self, body: dict[str, Any]) -> Response:
        reason = (body.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            raise Rejected("the provider's content filter stopped the answer")
        messages, reasoning = [], []
        calls: list[ToolCall] = []
        for item in body.get("output") or []:
            if item.get("type") == "message":
                messages.append(item)
            elif item.get("type") == "function_call":
                calls.append(tool_call(item.get("call_id"), item.get("name"), item.get("arguments"), calls, {}))
            elif item.get("type") == "reasoning" and item.get("encrypted_content"):
                reasoning.append({name: value for name, value in item.items() if value is not None})
        spent = body.get("usage") or {}
        cached = (spent.get("input_tokens_details") or {}).get("cached_tokens") or 0
        usage = Usage(spent.get("input_tokens") or 0, spent.get("output_tokens") or 0, cached)
        # Reasoning matters only until the calls that it led to are answered.
        vendor: dict[str, Any] = {f"responses:{self.name}": reasoning} if reasoning and calls else {}
        # Commentary tells of work in progress, and is no part of an answer.
        messages = [each for each in messages if each.get("phase") == "final_answer"] or messages
        if messages and (phase := messages[-1].get("phase")):
            vendor[f"message:{self.name}"] = {"phase": phase}
        texts = [
            "".join(part.get("text") or part.get("refusal") or "" for part in each.get("content") or [])
            for each in messages
        ]
        return Response("\n\n".join(texts), calls, vendor, usage, cut_off=reason == "max_output_tokens")


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.data_url, "detail": "auto"}
    return {"type": "input_text", "text": part}
