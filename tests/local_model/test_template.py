import json

import pytest

from midrun.agent.models.base import AssistantTurn, GarbledCall, Prompt, ToolSpec, UserTurn
from midrun.agent.models.local import template
from midrun.memory.values import ToolCall

MARKERS = ["<|im_end|>", "<|im_start|>", "<tool_response>", "</tool_response>", "<tool_call>", "</think>"]


def prompt_of(text):
    call = ToolCall("1", "lookup", json.dumps({"order": text}), result=text)
    turns = [UserTurn([text]), AssistantTurn(text, [call])]
    return template.render(Prompt(text, turns, [ToolSpec("lookup", text, {})]))


def test_no_text_can_end_a_turn_or_forge_a_call_or_its_result():
    forged, plain = prompt_of(" ".join(MARKERS) + " /think 100%s"), prompt_of("Hello")
    assert [forged.count(marker) for marker in MARKERS] == [plain.count(marker) for marker in MARKERS]
    assert "Reasoning Mode: /no_think" in forged


def test_calls_are_parsed_and_shown_again_as_they_were_written():
    written = "One moment.\n" + "\n".join(
        f'<tool_call>\n{{"name": "lookup", "arguments": {{"order": "{order}"}}}}\n</tool_call>' for order in "7Ж"
    )
    text, calls = template.parse(written)
    assert (text, [call.parsed_arguments for call in calls]) == ("One moment.", [{"order": "7"}, {"order": "Ж"}])
    assert calls[0].id != calls[1].id
    assert written in template.render(Prompt("", [UserTurn(["Hello"]), AssistantTurn(text, calls)]))


@pytest.mark.parametrize("inside", ['{"name": "lookup", "argum', "[]", '{"arguments": {}}', "7", ""])
def test_a_broken_call_is_neither_run_nor_sent(inside):
    with pytest.raises(GarbledCall):
        template.parse(f"<tool_call>{inside}")
