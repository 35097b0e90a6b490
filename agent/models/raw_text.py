"""What a model's text holds besides its answer, where the server has not parsed it out: reasoning, and tool calls."""

import re
from collections.abc import Collection

_TAG = r"(?:seed:|mm:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad)"
# A tag straight after a backtick is being talked about.
_OPENS = re.compile(
    rf"(?<!`)(?:<{_TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>"
    r"|<\|channel>thought|<\|channel\|>analysis)",
    re.IGNORECASE,
)
_CLOSES = re.compile(
    rf"(?<!`)(?:</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>"
    r"|<channel\|>|<\|channel\|>final<\|message\|>)",
    re.IGNORECASE,
)
_WRAPPERS = re.compile(
    r"\A\s*<answer>|</answer>\s*\Z|<\|(?:(?:begin|end)_of_(?:solution|box)|(?:START|END)_RESPONSE|return|end|im_end)\|>"
)
_CALL_MARKUP = re.compile(
    r"(?<!`)(?:<(?:\w+:)?(?:tool_calls?|function_calls?|tool_use)>|<function[= ]|<invoke name="
    r"|\[TOOL_(?:CALLS|REQUEST)\]|<\|(?:tool_call|python_tag|START_ACTION)"
    r"|<｜(?:tool▁call|DSML)|\bto=functions\.)|```tool_(?:code|call)"
)


def without_reasoning(text: str) -> str:
    """A template can open the reasoning itself, and a cut-off response never closes it."""
    kept, at = "", 0
    for closing in _CLOSES.finditer(text):
        opening = _OPENS.search(text, at, closing.start())
        kept, at = kept + text[at : opening.start()] if opening else "", closing.end()
    opening = _OPENS.search(text, at)
    return _WRAPPERS.sub("", kept + text[at : opening.start() if opening else None]).strip()


def is_tool_call(text: str, tools: Collection[str]) -> bool:
    if _CALL_MARKUP.search(text):
        return True
    if not tools:
        return False
    name = "(?:" + "|".join(map(re.escape, tools)) + ")"
    as_json = rf"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?{name}["']"""
    as_xml = rf"<{name}[\s/>]|<name>{name}</name>"
    as_code = (
        rf"""\A[\s`\[]*(?:python\s+)?(?:functions\.)?{name}\s*(?:\(.*\)|\{{.*\}})[\s`\]]*\Z|\{{\s*"{name}"\s*:\s*\{{"""
    )
    return bool(re.search(f"{as_json}|{as_xml}|{as_code}", text, re.DOTALL))
