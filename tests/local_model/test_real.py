"""The real SmolLM3-3B. Eight-bit arithmetic differs between processors, so these check facts, never wording."""

import re

import pytest
from jinja2.sandbox import SandboxedEnvironment

from midrun.agent.models.base import AssistantTurn, Prompt, ToolSpec, UserTurn
from midrun.agent.models.local import template, weights
from midrun.memory.values import ToolCall
from tests.processes import MEDIA, SAMPLES, midrun, read_lines

pytestmark = [pytest.mark.models, pytest.mark.timeout(3600)]  # The first may have to download it.


@pytest.mark.parametrize("tools", [[], [ToolSpec("lookup", "Look an order up.", {})]])
def test_our_template_is_the_models_own_but_for_the_date(tools):
    source = re.sub(r"\{% (end)?generation %\}", "", (weights.converted_model() / "chat_template.jinja").read_text())
    source = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source.replace(" " * 8 + "\n", ""))
    said = {
        "system": "Be brief.",
        "user": "Where is it?",
        "assistant": '<tool_call>\n{"name": "lookup", "arguments": {"order": "7"}}\n</tool_call>',
        "tool": "<tool_response>\nShipped.\n</tool_response>",
    }
    theirs = source.render(
        messages=[{"role": role, "content": text} for role, text in said.items()],
        xml_tools=[vars(tool) for tool in tools],
        enable_thinking=False,
        add_generation_prompt=True,
        strftime_now=lambda _: "today",
    )
    turns = [
        UserTurn([said["user"]]),
        AssistantTurn("", [ToolCall("1", "lookup", '{"order": "7"}', result="Shipped.")]),
    ]
    ours = template.render(Prompt(said["system"], turns, tools)) + template.THOUGHT_OVER
    assert ours == theirs.replace("Today Date: today\n", "")


async def test_the_sample_gets_five_right_answers_and_shows_the_english_correction_first(tmp_path):
    env = {"MIDRUN_DATA_DIR": str(tmp_path / "data"), "MIDRUN_EMBEDDINGS__MODEL": ""}
    result = await midrun(tmp_path, "replay", MEDIA, "--config", SAMPLES / "midrun.toml", **env)
    assert result.status == 0, result.out + result.err
    assert [run["model"] for run in read_lines(tmp_path / "midrun-out/runs.jsonl")] == [weights.NAME] * 5
    assert result.out.index('lookup_order(order_id="1057")') < result.out.index("2031")
