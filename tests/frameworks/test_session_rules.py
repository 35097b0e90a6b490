"""The session rules, for all five kinds of agent. The model is `shop.clerk`, once a test lets it answer."""

from dataclasses import replace

import pytest

from midrun import NothingDone
from tests.frameworks import shop_tools
from tests.frameworks.kinds import FRAMEWORKS, handler_of
from tests.frameworks.shop import INSTRUCTIONS, clerk
from tests.processes import MEDIA
from tests.rig import KEY

pytestmark = pytest.mark.both_databases


@pytest.fixture(params=["built_in", "function", *FRAMEWORKS])
def start(request, rig, model):
    async def start(**settings):
        handler = handler_of(request.param, model)
        await rig.start_with(handler, tools=[shop_tools.__file__], instructions=INSTRUCTIONS, **settings)

    return start


def go_on(rig, *calls):
    """From here on, the model and the tools answer by themselves."""
    rig.finish_tools_at_once()
    rig.model.script = clerk
    for call in calls:
        clerk(call)


async def test_a_burst_gets_one_answer_that_knows_its_words_its_picture_and_the_turn_before(rig, model, start):
    await start()
    await rig.turn("hello", "Good day.")
    await rig.send("lookup 1042")
    stale = await model.next_call()
    say = await rig.send_voice()
    await rig.send_file(MEDIA / "order-1042.png")
    go_on(rig)
    stale.answer("A stale answer.")
    say("sorry, wrong number")
    await rig.send("lookup 1057")
    assert await rig.replies() == ["Good day.", "lookup 1057 went well"]
    last = model.calls[-1]
    assert last.system.startswith(INSTRUCTIONS)
    assert sorted(said := ["hello", "Good day.", "1042", "wrong number", "1057"], key=last.text.index) == said
    assert len(last.images) == 1


async def test_a_pending_note_holds_the_effect_and_a_running_tool_is_left_to_finish(rig, model, start):
    await start()
    await rig.send("cancel 1042")
    call = await model.next_call()
    say = await rig.send_voice()
    model.script = clerk
    clerk(call)
    await rig.wait(lambda tx, session_id: tx.execute("SELECT 1 FROM history WHERE kind = 'step'"))
    await rig.send("cancel 1057")
    say("wait")
    tool = await rig.tools.get()
    await rig.send("thanks")
    tool.finish("1057 is cancelled")
    assert (await rig.replies(), rig.used) == (["1057 is cancelled"], ["cancel 1057"])
    assert await rig.statuses() == [["skipped", "done"]]
    assert "thanks" in model.calls[-1].text


async def test_a_kill_repeats_no_effect_whether_it_was_done_or_running(rig, model, start):
    await start()
    await rig.send("cancel 1042")
    clerk(await model.next_call())
    (await rig.tools.get()).finish("1042 is cancelled")
    await model.next_call()
    model.script = clerk
    await rig.crash()
    assert (await rig.replies(), await rig.flag()) == (["1042 is cancelled"], None)

    await rig.send("cancel 1057")
    await rig.tools.get()
    await rig.crash()
    assert "outcome is unknown" in (await rig.replies())[1]
    assert (rig.used, await rig.statuses()) == (["cancel 1042", "cancel 1057"], [["done"], ["unknown"]])
    assert "Check whether cancel took effect" in await rig.flag()


async def test_an_effect_that_raised_is_not_repeated_but_one_that_did_nothing_is(rig, model, start):
    await start()
    await rig.send("cancel 1042")
    for error in (NothingDone("The warehouse is busy."), OSError("connection reset"), None):
        (call := await model.next_call()).call_tools(("cancel", {"order": "1042"}))
        if error:
            (await rig.tools.get()).result.set_exception(error)
    assert "The warehouse is busy." in call.results[0]
    (call := await model.next_call()).answer("A person will check.")
    assert "outcome is unknown" in call.results[-1]
    assert (await rig.replies(), len(rig.used)) == (["A person will check."], 2)
    assert "Check whether cancel took effect" in await rig.flag()


async def test_a_stop_waits_for_the_effect_and_test_mode_withholds_it(rig, model, start):
    await start()
    model.script = clerk
    await rig.send("cancel 1042")
    tool = await rig.tools.get()
    await rig.send(command="stop")
    tool.finish("1042 is cancelled")
    [run] = await rig.runs()
    assert (run["status"], run["reply"], run["tool_calls"][0]["result"]) == ("stopped", None, "1042 is cancelled")

    testing = replace(KEY, mode="test")
    await rig.send("cancel 1057", testing)
    assert (await rig.replies(testing), rig.used) == (["Cancelled, in a test."], ["cancel 1042"])


async def test_an_effect_that_waits_for_messages_beyond_the_limit_is_left_to_the_next_run(rig, model, start):
    await start(max_messages_per_run=0)
    await rig.send("cancel 1042")
    call = await model.next_call()
    await rig.send("cancel 1057")
    go_on(rig, call)
    assert (await rig.replies(), rig.used) == (["cancel 1057 went well"], ["cancel 1057"])
    assert [run["reply"] for run in await rig.runs()] == [None, "cancel 1057 went well"]
    assert "1042" in model.calls[-1].text


async def test_approvals_survive_a_kill_run_once_and_yield_to_the_customer(rig, model, start):
    await start()
    go_on(rig)
    await rig.send("refund 1042")
    assert "approval" in (await rig.replies())[-1]
    await rig.crash()
    await rig.decide(True)
    assert (await rig.replies())[-1] == "refund 1042 went well"

    await rig.send("refund 1057")
    await rig.decide(False)
    assert "not approved" in (await rig.replies())[-1]

    await rig.send("refund 2031")
    await rig.idle()
    await rig.send("no, do not")
    await rig.decide(True)
    assert (await rig.replies())[-1] == "Nothing is done."
    assert "approved, but NOT run" in await rig.flag()

    await rig.send("refund 1")  # The rule lets this one through.
    assert (await rig.waiting(), rig.used) == ([], ["refund 1042", "refund 1"])


async def test_a_tools_file_goes_out_and_a_failed_run_frees_the_session(rig, model, start):
    await start()
    go_on(rig)
    await rig.send("invoice 1042")
    [file] = (await rig.idle()).replies[0].body.files
    assert (file.name, await rig.store.files.read(file.identity)) == ("invoice.txt", b"Invoice 1042")

    model.script = lambda call: call.fail(400, "Flagged.") if "forbidden" in call.text else clerk(call)
    await rig.send("forbidden")
    assert ([run["status"] for run in await rig.runs()], len(await rig.replies())) == (["completed", "failed"], 2)
    assert "could not answer" in await rig.flag()
