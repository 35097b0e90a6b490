"""Rule 11: tools have side effects unless marked read-only."""

from dataclasses import replace

import pytest

from midrun import Caller
from midrun.agent.session import run_transactions
from midrun.agent.tools import step
from midrun.memory import history, runs
from midrun.memory.values import Sender, Step
from tests.rig import GATED_TOOLS, KEY

pytestmark = pytest.mark.both_databases

CANCEL = ("cancel", {"order": "1057"})
CLERK = {"clerk": {"tools": [str(GATED_TOOLS)], "instructions": "You are the clerk."}}


def has_a_step(tx, session_id):
    return any(isinstance(entry.value, Step) for entry in history.entries(tx, session_id))


async def test_a_note_still_being_transcribed_keeps_the_tool_from_running(rig, model):
    await rig.start()
    await rig.send("Cancel 1057")
    call = await model.next_call()
    hear = await rig.send_voice()
    call.call_tools(CANCEL)
    await rig.wait(has_a_step)
    hear("No, don't cancel")
    call = await model.next_call()
    assert call.results == [step.SKIPPED]
    assert call.last.endswith("No, don't cancel")
    assert rig.tools_used == []


async def test_a_message_past_the_limit_keeps_it_from_running_and_the_next_run_goes_on(rig, model):
    rig.on_tool = lambda use: use.finish("cancelled")
    await rig.start(max_messages_per_run=20)
    hear = await rig.send_voice()
    for number in range(24):
        await rig.send(f"message {number}")
    model.script = lambda call: call.answer(call.last) if "cancelled" in call.results else call.call_tools(CANCEL)
    hear("Cancel 1057")
    assert await rig.replies() == ["cancelled"]
    assert [[call["status"] for call in run["tool_calls"]] for run in await rig.runs()] == [["skipped"], ["done"]]
    assert (len(model.calls), len(rig.tools_used), "message 23" in model.calls[1].text) == (3, 1, True)


async def test_it_is_recorded_before_it_starts_and_a_stop_waits_for_it(rig, model):
    await rig.start()
    await rig.send("Cancel 1057", sender=Sender("42", "Real"))
    (await model.next_call()).call_tools(CANCEL)
    tool = await rig.tools.get()
    assert tool.caller == Caller("42", "Real", "chat", "rig", "default", "live")
    assert (await rig.history())[-1].calls[0].status == "started"
    await rig.send(command="stop")
    assert (await rig.db.read(runs.table.get, 1)).status == "running"
    tool.finish("cancelled")
    [run] = await rig.runs()
    assert (run["status"], run["tool_calls"][0]["result"]) == ("stopped", "cancelled")


async def test_the_model_cannot_supply_the_caller(rig, model):
    await rig.start()
    await rig.send("Cancel 1057")
    call = await model.next_call()
    assert "caller" not in str(call.body["tools"])
    call.call_tools(("cancel", {"order": "1", "caller": {"sender_id": "7"}}))
    assert (await model.next_call()).results[0].startswith("Invalid arguments. caller")
    assert rig.tools_used == []


async def test_after_a_crash_it_is_not_repeated_and_a_person_is_asked(rig, model):
    await rig.start()
    await rig.send("Cancel 1057")
    (await model.next_call()).call_tools(CANCEL, ("lookup", {"order": "1057"}))
    await rig.tools.get()
    await rig.crash()
    call = await model.next_call()
    assert call.results == [run_transactions.OUTCOME_UNKNOWN, run_transactions.NOT_STARTED]
    call.call_tools(("cancel", '{ "order":"1057" }'))
    assert (await model.next_call()).results[-1] == step.NOT_REPEATED
    assert len(rig.tools_used) == 1
    assert "cancel" in (await rig.conversation()).session.flag


async def test_after_a_timeout_the_outcome_is_unknown(rig, model):
    await rig.start()
    await rig.send("Refund 1057")
    (await model.next_call()).call_tools(("refund", {"order": "1057"}))
    assert (await model.next_call()).results == [f"{run_transactions.OUTCOME_UNKNOWN} The tool did not answer in time."]
    assert "refund" in (await rig.conversation()).session.flag


@pytest.mark.parametrize(
    ("live_tools", "results"), [(False, ["Cancelled, in a test.", step.WITHHELD, "ran"]), (True, ["ran"] * 3)]
)
async def test_in_test_mode_it_is_withheld_unless_asked_for(rig, model, live_tools, results):
    rig.on_tool = lambda use: use.finish("ran")
    await rig.start(live_tools=live_tools)
    await rig.send("Cancel 1057", replace(KEY, mode="test"))
    (await model.next_call()).call_tools(CANCEL, ("refund", {"order": "1"}), ("lookup", {"order": "1"}))
    assert (await model.next_call()).results == results


async def test_a_consulted_agents_side_effects_obey_the_calling_run(rig, model):
    await rig.start(tools=[], agents=["clerk"], top={"agents": CLERK})
    await rig.send("Cancel 1057")
    (await model.next_call()).call_tools(("clerk", {"task": "Cancel order 1057"}))
    clerk = await model.next_call()
    assert (clerk.system, clerk.text) == ("You are the clerk.", "Cancel order 1057")
    await rig.send("Don't")
    clerk.call_tools(CANCEL)
    assert "stopped early" in (await model.next_call()).results[0]
    assert not clerk.cancelled.is_set()
    assert rig.tools_used == []


async def test_a_consulted_agents_side_effect_stays_in_history_after_a_crash(rig, model):
    await rig.start(tools=[], agents=["clerk"], top={"agents": CLERK})
    await rig.send("Cancel 1057")
    (await model.next_call()).call_tools(("clerk", {"task": "Cancel order 1057"}))
    (await model.next_call()).call_tools(CANCEL)
    (await rig.tools.get()).finish("cancelled")
    assert (await model.next_call()).results == ["cancelled"]
    await rig.crash()
    assert '[It called cancel({"order": "1057"}): cancelled]' in (await model.next_call()).results[0]
