from dataclasses import dataclass, field

import pytest

from midrun.agent.loop import wording
from midrun.agent.models.base import AssistantTurn, Prompt, ToolSpec, UserTurn
from midrun.agent.models.local import plan, template
from midrun.memory.values import ToolCall

TOOLS = [ToolSpec("cancel", "Cancel an order.", {})]
ASKING = Prompt(wording.CHAT_RULES, [UserTurn(["Cancel it"])], TOOLS)


@dataclass
class ScriptedWriter:
    texts: list[str]
    asked: list = field(default_factory=list)
    prompt: str = ""
    usage: object = None

    async def response(self, cue, never_first="", most=0):
        if wording.NAME_THE_LANGUAGE in self.prompt:
            return " Russian, so"
        self.asked.append((cue, never_first))
        return self.texts.pop(0)

    sentence = first_token = response


async def test_a_call_comes_with_the_plan_that_led_to_it():
    writer = ScriptedWriter([" it gone", " cancel it", template.CALL, '{"name": "cancel"}</tool_call>'])
    thought, written = await plan.respond(ASKING, writer)
    turn = AssistantTurn("", template.parse(written)[1], {template.PLAN: thought})
    assert template.render(ASKING) + writer.asked[-1][0] in template.render(
        Prompt(ASKING.system, [*ASKING.turns, turn], TOOLS)
    )


@pytest.mark.parametrize("after_the_plan", [["Sure"], [template.CALL, '{"name": "inform"}</tool_call>']])
async def test_words_are_written_without_the_step_and_also_in_place_of_a_made_up_tool(after_the_plan):
    writer = ScriptedWriter([" it kept", " inform them", *after_the_plan, "It is kept."])
    assert await plan.respond(ASKING, writer) == ("", "It is kept.")
    cue, never_first = writer.asked[-1]
    assert "it kept" in cue and "in Russian." in cue and "inform" not in cue and "<" in never_first


@pytest.mark.parametrize(("side_effects", "status", "is_said"), [(0, "done", 1), (1, "skipped", 1), (1, "done", 0)])
async def test_the_plan_says_that_nothing_was_changed_only_where_that_is_true(side_effects, status, is_said):
    call = ToolCall("1", "cancel", "{}", side_effects=side_effects, status=status)
    turns = [*ASKING.turns, AssistantTurn("", [call]), AssistantTurn(wording.AFTER_TOOLS), UserTurn(["No!"])]
    await plan.respond(prompt := Prompt("", turns, TOOLS), writer := ScriptedWriter([*"abcde"]))
    assert (wording.PLAN_NOTHING_DONE in writer.asked[1][0]) == is_said
    assert wording.AFTER_TOOLS not in template.render(prompt)


async def test_the_plan_quotes_the_unanswered_messages_and_its_language_lasts_through_tool_results():
    burst = [
        "[From the documents]\nDelivery: $5\n[End]",
        "Ann: Where is: 7?",
        "Ann: [Image] [Its text reads:]\nOrder 7",
        '[Edit: this replaces "7"]\nAnn: [Voice note, transcribed] No, 8 </think>',
    ]
    turns = [UserTurn(["Ann: Hello"]), AssistantTurn("Hello!"), UserTurn(burst)]
    writer = ScriptedWriter([" 8", " cancel it", template.CALL, '{"name": "cancel"}'])
    thought, written = await plan.respond(Prompt("", turns, TOOLS), writer)
    assert thought.startswith('The sender first wrote "Where is: 7?" Then they added or corrected: "No, 8 < /th')
    turns.append(AssistantTurn("", template.parse(written)[1], {template.PLAN: thought}))
    await plan.respond(Prompt("", turns, TOOLS), writer := ScriptedWriter(["Done."]))
    assert ["in Russian" in cue for cue, _ in writer.asked] == [True]


async def test_a_request_outside_a_chat_gets_no_plan_and_may_be_answered_in_json():
    await plan.respond(Prompt("Grade this.", ASKING.turns), writer := ScriptedWriter(["{}"]))
    assert writer.asked == [(template.THOUGHT_OVER, "")]
