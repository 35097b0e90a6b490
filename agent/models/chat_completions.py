"""The Chat Completions API."""

from typing import Any

from midrun.agent.models.base import AssistantTurn, Image, Prompt, Rejected, Response, UserTurn
from midrun.agent.models.endpoint import Endpoint, ParameterRefused
from midrun.agent.models.wire_calls import tool_call, wire_arguments
from midrun.agent.text import tool_name
from midrun.common.trouble import Outage
from midrun.memory.values import ToolCall, Usage

# Anything else in a response's message is the vendor's own, and goes back unchanged.
_STANDARD = {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call"}
_STANDARD_IN_CALLS = {"id", "type", "function", "index"}


class ChatModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._with_tools: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return self._endpoint.options.name

    async def complete(self, prompt: Prompt) -> Response:
        body: dict[str, Any] = {"messages": self._messages(prompt)}
        if prompt.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
            body |= self._with_tools
        try:
            return self._parse(await self._endpoint.post("/chat/completions", body))
        except ParameterRefused as error:
            if "reasoning_effort" not in str(error) or not prompt.tools:
                raise
            if "reasoning_effort" in body:
                raise Outage(
                    'this model takes tools only through the Responses API: set model.api = "responses"',
                    needs_person=True,
                ) from None
            # OpenAI's newer models take tools here only with their reasoning off.
            self._with_tools = {"reasoning_effort": "none"}
            return await self.complete(prompt)

    def _messages(self, prompt: Prompt) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}]
        # DeepSeek, once it has reasoned, wants the field on every assistant message, even an empty one.
        reasons = any(
            "reasoning_content" in self._own(turn) for turn in prompt.turns if isinstance(turn, AssistantTurn)
        )
        for turn in prompt.turns:
            if isinstance(turn, UserTurn):
                messages.append({"role": "user", "content": _user_content(turn)})
                continue
            message = {"role": "assistant", "content": turn.text} | ({"reasoning_content": ""} if reasons else {})
            calls = {"tool_calls": [_wire_call(call) | self._own(call) for call in turn.calls]} if turn.calls else {}
            messages.append(message | self._own(turn) | calls)
            messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in turn.calls]
        return messages

    def _own(self, holder: AssistantTurn | ToolCall) -> dict[str, Any]:
        """Vendor fields are kept by model, since another provider would refuse them."""
        return dict(holder.vendor.get(f"chat:{self.name}", {}))

    def _vendor(self, fields: dict[str, Any], standard: set[str]) -> dict[str, Any]:
        own = {name: value for name, value in fields.items() if name not in standard and value is not None}
        return {f"chat:{self.name}": own} if own else {}

    def _parse(self, body: dict[str, Any]) -> Response:
        spent = body.get("usage") or {}
        # Some gateways count what came from a cache apart.
        sent = max(spent.get("prompt_tokens") or 0, spent.get("cache_read_input_tokens") or 0)
        cached = (spent.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        usage = Usage(sent, spent.get("completion_tokens") or 0, cached)
        choice = body["choices"][0]
        message = choice.get("message") or {}
        if choice.get("finish_reason") == "content_filter" and not message.get("refusal"):
            raise Rejected("the provider's content filter stopped the answer")
        asked = message.get("tool_calls") or ([{"function": old}] if (old := message.get("function_call")) else [])
        calls: list[ToolCall] = []
        for call in asked:
            function = call.get("function") or {}
            extra = self._vendor(call, _STANDARD_IN_CALLS)
            calls.append(tool_call(call.get("id"), function.get("name"), function.get("arguments"), calls, extra))
        vendor = self._vendor(message, _STANDARD)
        text = _text(message.get("content")) or message.get("refusal") or ""
        return Response(text, calls, vendor, usage, cut_off=choice.get("finish_reason") == "length")


def _user_content(turn: UserTurn) -> str | list[dict[str, Any]]:
    if not any(isinstance(part, Image) for part in turn.parts):
        return "\n\n".join(map(str, turn.parts))
    return [
        {"type": "image_url", "image_url": {"url": part.data_url}}
        if isinstance(part, Image)
        else {"type": "text", "text": part}
        for part in turn.parts
    ]


def _wire_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": tool_name(call.name), "arguments": wire_arguments(call)}
    return {"id": call.id, "type": "function", "function": function}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return str(content or "")
