"""SmolLM3's chat template, and its way of writing tool calls.

It is written out here because the published template takes switches such as `/think` from the instructions, leaves
tool calls out, and states the machine's date where the prompt has the agent's.
"""

import json
import re

from midrun.agent.loop import wording
from midrun.agent.models.base import AssistantTurn, GarbledCall, Prompt, ToolSpec, UserTurn
from midrun.agent.models.wire_calls import tool_call
from midrun.agent.text import tool_name
from midrun.memory.values import ToolCall

END = "<|im_end|>"
SYSTEM = (
    "<|im_start|>system\n## Metadata\n\nKnowledge Cutoff Date: June 2025\nReasoning Mode: /no_think\n\n"
    "## Custom Instructions\n\n"
)
USER = "<|im_start|>user\n"
ASSISTANT = "<|im_start|>assistant\n<think>\n"
THOUGHT_OVER = "\n</think>\n"
CALL = "<tool_call>"
PLAN = "smollm3:plan"
"""The vendor field that keeps a step's plan."""
TOOLS = """### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
%s</tools>

For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>

"""

_MARKER = re.compile(r"<(?=\|\w+\|>|/?(?:think|tool_call|tool_response)>)")
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


def render(prompt: Prompt) -> str:
    """It ends where the model's thought begins."""
    text = f"{SYSTEM}{as_text(prompt.system.rstrip())}\n\n"
    if prompt.tools:  # Without tools, the model was trained on a system message that has no end.
        text += TOOLS % "".join(map(_signature, prompt.tools)) + f"{END}\n"
    return text + "".join(map(_turn, prompt.turns)) + ASSISTANT


def parse(written: str) -> tuple[str, list[ToolCall]]:
    """The text and the calls. Raises GarbledCall."""
    calls: list[ToolCall] = []
    for found in _CALL.findall(written):
        try:
            call = json.loads(found)
            calls.append(tool_call(None, call["name"], _dumped(call.get("arguments")), calls, {}))
        except (ValueError, TypeError, KeyError):
            raise GarbledCall("the embedded model wrote a tool call that is not valid JSON") from None
    return _CALL.sub("", written).strip(), calls


def _signature(tool: ToolSpec) -> str:
    return as_text(f"{vars(tool)}\n")


def _turn(turn: UserTurn | AssistantTurn) -> str:
    if isinstance(turn, UserTurn):
        text = "\n\n".join(part for part in turn.parts if isinstance(part, str))
        return f"{USER}{as_text(text)}{END}\n"
    if turn.text == wording.AFTER_TOOLS and not turn.calls:  # This model needs no such filler, and would imitate it.
        return ""
    plan = as_text(turn.vendor.get(PLAN, ""))
    said = "\n".join(filter(None, [as_text(turn.text), *map(_written_call, turn.calls)]))
    results = "\n".join(f"<tool_response>\n{as_text(call.result)}\n</tool_response>" for call in turn.calls)
    return f"{ASSISTANT}{plan}{THOUGHT_OVER}{said}{END}\n" + (results and f"{USER}{results}{END}\n")


def _written_call(call: ToolCall) -> str:
    written = _dumped({"name": tool_name(call.name), "arguments": call.parsed_arguments or {}})
    return f"<tool_call>\n{as_text(written)}\n</tool_call>"


def _dumped(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value or {}, ensure_ascii=False)


def as_text(text: str) -> str:
    """Nobody's words can end a turn or forge a tool's result: a marker in them is broken by a space."""
    return _MARKER.sub("< ", text).encode(errors="replace").decode()
