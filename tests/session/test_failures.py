"""Rules 8 and 9: errors, stops and crashes."""

import pytest

from midrun.agent.crash_loops import GIVE_UP_AFTER
from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import Ending, Replaced
from midrun.memory import inbox, runs
from midrun.memory.values import Answer, RunLog

pytestmark = pytest.mark.both_databases


async def test_a_failure_tells_the_sender_and_unread_messages_start_the_next_run(rig, model):
    await rig.start(max_messages_per_run=0)
    await rig.send("one")
    await model.next_call()
    await rig.send("two")
    for _ in range(3):
        (await model.next_call()).answer("")
    following = await model.next_call()
    assert following.last == "Customer: one\n\nCustomer: two"
    following.answer("Both")
    notice, answer = await rig.replies()
    assert notice.startswith("Sorry, I could not answer")
    assert answer == "Both"
    assert [run["status"] for run in await rig.runs()] == ["failed", "completed"]
    assert "were empty" in (await rig.conversation()).session.flag


async def test_a_stop_acts_ahead_of_a_pending_item_which_then_waits_for_the_next_run(rig, model):
    await rig.start()
    await rig.send("one")
    call = await model.next_call()
    hear = await rig.send_voice()
    await rig.send(command="stop")
    await call.cancelled.wait()
    await rig.wait(lambda tx, session_id: runs.table.first(tx, "status = 'stopped'"))
    hear("two")
    assert await rig.replies() == []
    assert len(await rig.runs()) == 1
    assert (await rig.turn("three")).last.count("Customer") == 3
    assert await rig.heard() == ["one", "two", "", "three"]


async def test_a_stop_interrupts_a_read_only_tool_and_leaves_history_valid(rig, model):
    await rig.start()
    await rig.send("one")
    (await model.next_call()).call_tools(("lookup", {"order": "1"}))
    await rig.tools.get()
    await rig.send(command="stop")
    await rig.idle()
    assert (await rig.turn("two")).results == [run_transactions.NOT_STARTED]


async def test_new_starts_a_fresh_context_behind_what_was_unread(rig, model):
    await rig.start()
    await rig.turn("My name is secret")
    hear = await rig.send_voice()
    await rig.send(command="new")
    await rig.send("Who am I?")
    hear("still the old talk")
    assert (await model.next_call()).text == "Customer: Who am I?"


async def test_after_a_crash_the_run_goes_on_and_pending_items_are_normalized(rig, model):
    await rig.start()
    await rig.send("one")
    (await model.next_call()).call_tools(("lookup", {"order": "1"}))
    (await rig.tools.get()).finish("shipped")
    await model.next_call()
    hear = await rig.send_voice()
    await rig.crash()
    hear("two")
    call = await model.next_call()
    assert call.results == ["shipped"]
    call.answer("Done")
    [run] = await rig.runs()
    assert (run["reply"], run["received_messages"]) == ("Done", 1)


async def test_a_run_that_keeps_crashing_is_given_up(rig, model):
    await rig.start()
    await rig.send("one")
    await model.next_call()
    await rig.db.write(runs.table.update, 1, attempts=GIVE_UP_AFTER - 1)
    await rig.crash()
    await model.next_call()
    await rig.crash()
    [run] = await rig.runs()
    assert run["error"] == "given up after 5 interrupted attempts"
    assert len(await rig.replies()) == 1
    assert (await rig.turn("two")).last == "Customer: one\n\nCustomer: two"


async def test_items_that_shared_crashes_are_tried_alone_and_only_the_culprit_is_given_up(rig, model):
    await rig.start()
    await rig.send_voice()
    innocent = await rig.send_voice()
    await model.until(lambda: len(rig.fetches) == 2)
    await rig.db.write(inbox.table.update, 1, attempts=GIVE_UP_AFTER - 1)
    await rig.db.write(inbox.table.update, 2, attempts=2)
    await rig.crash()
    await model.until(lambda: len(rig.fetches) == 3)
    assert sum(message.attempts for message in (await rig.conversation()).messages) == GIVE_UP_AFTER + 2
    innocent("I am fine")
    if rig.fetches[-1] != "note-0":
        await model.until(lambda: rig.fetches[-1] == "note-0")
    await rig.crash()
    call = await model.next_call()
    assert "reading it was interrupted 5 times" in call.last
    assert call.last.endswith("I am fine")


async def test_a_run_is_not_blamed_for_crashes_while_it_waits_for_an_item(rig, model):
    await rig.start()
    await rig.send("one")
    await model.next_call()
    hear = await rig.send_voice()
    await rig.db.write(runs.table.update, 1, attempts=GIVE_UP_AFTER - 1)
    await rig.crash()
    await rig.wait(lambda tx, session_id: runs.table.get(tx, 1).attempts == 0)
    await rig.crash()
    hear("two")
    assert (await model.next_call()).last.endswith("two")


async def test_clean_restarts_do_not_count_as_crashes(rig, model):
    await rig.start()
    await rig.send("one")
    await model.next_call()
    await rig.restart()
    await model.next_call()
    assert (await rig.conversation()).runs[0].run.attempts == 1


async def test_a_replaced_worker_cannot_commit(rig, model):
    await rig.start()
    receipt = await rig.send("one")
    old_call = await model.next_call()
    older = await rig.db.write(run_transactions.claim_run, receipt.session_id, 1, lambda agent: 10)
    newer = await rig.db.write(run_transactions.claim_run, receipt.session_id, 1, lambda agent: 10)
    old_call.answer("From the first worker")
    with pytest.raises(Replaced):
        await rig.db.write(
            run_transactions.finish_run, older.token, Ending("completed", Answer("Older")), RunLog(), None
        )
    assert await rig.db.write(
        run_transactions.finish_run, newer.token, Ending("completed", Answer("Newer")), RunLog(), None
    )
    assert await rig.replies() == ["Newer"]
