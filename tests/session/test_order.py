"""Rules 1 to 7 and 12: places, runs, stale drafts and budgets."""

import asyncio
from dataclasses import replace

import pytest

from midrun.agent.loop.model_loop import MORE_WAITING
from midrun.agent.session import run_transactions
from midrun.agent.session.router import BacklogFull, Limits, accept
from midrun.memory.values import Item, Sender
from tests.fakes.model import echo
from tests.processes import MEDIA
from tests.rig import KEY

pytestmark = pytest.mark.both_databases


async def test_a_slow_voice_note_keeps_its_place_before_a_quick_one(rig, model):
    await rig.start()
    slow, quick = await rig.send_voice(), await rig.send_voice()
    quick("second")
    await rig.send("third")
    await rig.ready(2)
    assert model.calls == []
    slow("first")
    (await model.next_call()).answer("All three")
    assert await rig.replies() == ["All three"]
    assert await rig.heard() == ["first", "second", "third"]


async def test_a_repeat_is_dropped(rig, model):
    model.script = echo
    await rig.start()
    await rig.send("once", id="a")
    await rig.idle()
    assert (await rig.send("twice", id="a")).repeat
    assert await rig.replies() == ["You said: Customer: once"]


async def test_an_item_past_its_deadline_becomes_a_note(rig, model):
    await rig.start(top={"normalize_timeout": 0.05})
    await rig.send_voice()
    await rig.send("Did you get that?")
    assert "[Voice note could not be read: it was not ready within 0.05 s]" in (await model.next_call()).last


async def test_a_corrupt_file_becomes_a_note_and_the_rest_is_answered(rig, model, tmp_path):
    (tmp_path / "photo.png").write_bytes((MEDIA / "order-1042.png").read_bytes()[:60])
    await rig.start()
    await rig.send_file(tmp_path / "photo.png", "Look")
    assert (await model.next_call()).last.startswith('Customer: Look\n[Image "photo.png" could not be read: ')


async def test_later_messages_are_handed_to_the_run_and_get_one_reply(rig, model):
    await rig.start()
    receipts = [await rig.send("Where is it?")]
    (await model.next_call()).call_tools(("lookup", {"order": "1"}))
    tool = await rig.tools.get()
    receipts += [await rig.send(text) for text in ("Can I return it?", "Do you ship abroad?", "When do you open?")]
    assert [(each.delivered, each.queued) for each in receipts] == [(False, 0), (True, 1), (True, 2), (True, 3)]
    assert len(model.calls) == 1
    tool.finish("shipped")
    call = await model.next_call()
    assert call.results == ["shipped"]
    assert call.last == "Customer: Can I return it?\n\nCustomer: Do you ship abroad?\n\nCustomer: When do you open?"
    call.answer("All four")
    [run] = await rig.runs()
    assert (run["status"], run["reply"], run["received_messages"]) == ("completed", "All four", 3)
    assert run["usage"] == {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30}
    assert run["tool_calls"] == [{"name": "lookup", "arguments": {"order": "1"}, "status": "done", "result": "shipped"}]


async def test_a_message_during_a_model_call_cancels_it(rig, model):
    await rig.start()
    await rig.send("The weather today?")
    first = await model.next_call()
    await rig.send("Tomorrow, I mean")
    await first.cancelled.wait()
    (await model.next_call()).answer("Rain tomorrow")
    assert await rig.replies() == ["Rain tomorrow"]
    assert len(await rig.runs()) == 1


async def test_a_screenshot_without_a_caption_is_seen_mid_run(rig, model):
    await rig.start()
    await rig.send("What is this?")
    await model.next_call()
    await rig.send_file(MEDIA / "order-1042.png")
    assert len((await model.next_call()).images) == 1


async def test_each_message_carries_its_author_and_quote(rig, model):
    await rig.start()
    await rig.send("Tea for me", id="tea", sender=Sender("1", "First"))
    await model.next_call()
    await rig.send("Same", sender=Sender("2", "Second"), reply_to="tea")
    assert (await model.next_call()).last == 'First: Tea for me\n\n[In reply to: "Tea for me"]\nSecond: Same'


async def test_a_draft_finished_while_an_item_is_pending_is_shown_to_the_model_but_never_stored(
    rig, model, monkeypatch
):
    refused, finish = asyncio.Event(), run_transactions.finish_run
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(
        run_transactions, "finish_run", lambda *given: finish(*given) or not loop.call_soon_threadsafe(refused.set)
    )
    await rig.start()
    await rig.send("Order 1042?")
    first = await model.next_call()
    hear = await rig.send_voice()
    first.answer("STALE: 1042 has shipped")
    await refused.wait()
    assert (await rig.conversation()).replies == []
    hear("I meant 1057")
    second = await model.next_call()
    assert second.last.index("NOT sent") < second.last.index("STALE") < second.last.index("I meant 1057")
    second.answer("1057 is being packed")
    [run] = await rig.runs()
    assert (run["reply"], run["discarded_drafts"]) == ("1057 is being packed", 1)
    assert "STALE" not in repr(await rig.conversation()) + repr(await rig.history())
    assert "STALE" not in (await rig.turn("Thanks")).text


async def test_calls_not_yet_started_are_skipped_with_a_result(rig, model):
    await rig.start()
    await rig.send("Swap my order")
    (await model.next_call()).call_tools(("cancel", {"order": "1"}), ("lookup", {"order": "2"}))
    running = await rig.tools.get()
    await rig.send("Wait")
    running.finish("cancelled")
    done, skipped = (await model.next_call()).results
    assert done == "cancelled"
    assert skipped.startswith("Not run: newer messages")
    assert [use.name for use in rig.tools_used] == ["cancel"]


async def test_waiting_for_a_pending_item_spends_none_of_the_runs_time(rig, model):
    await rig.start(timeout=1, top={"normalize_timeout": 1.5})
    await rig.send("Hello")
    await rig.send_voice()
    model.script = echo
    for call in model.calls:
        call.answer("Too early")
    [run] = await rig.runs()
    assert run["status"] == "completed"
    assert "not ready within" in run["reply"]


async def test_no_message_falls_between_a_finish_and_an_accept(rig, model):
    model.script = lambda call: call.answer(call.last.rpartition(" ")[2])
    await rig.start()
    for number in range(25):
        await rig.send(str(number))
        await model.until(lambda number=number: model.calls and model.calls[-1].last.endswith(f" {number}"))
    assert (await rig.replies())[-1] == "24"
    assert await rig.heard() == [str(number) for number in range(25)]


async def test_messages_past_the_limit_wait_in_order_and_the_model_is_told_so_once(rig, model):
    await rig.start(max_messages_per_run=1)
    await rig.send("one")
    await model.next_call()
    await rig.send("two")
    await model.next_call()
    receipts = [await rig.send("three")]
    call = await model.next_call()
    receipts.append(await rig.send("four"))
    assert call.last.endswith(f"Customer: two\n\n{MORE_WAITING}")
    assert [(each.delivered, each.queued) for each in receipts] == [(False, 1), (False, 2)]
    call.answer("one and two")
    following = await model.next_call()
    assert following.last == "Customer: three\n\nCustomer: four"
    following.answer("three and four")
    assert await rig.replies() == ["one and two", "three and four"]
    assert not call.cancelled.is_set()


async def test_an_album_that_does_not_fit_waits_whole_for_the_next_run(rig, model):
    await rig.start(max_messages_per_run=2)
    await rig.send("first")
    (await model.next_call()).call_tools(("lookup", {"order": "1"}))
    tool = await rig.tools.get()
    for number in range(4):
        await rig.send(f"photo {number}", album="a")
    model.script = echo
    tool.finish("done")
    assert [run["received_messages"] for run in await rig.runs()] == [0, 3]


async def test_without_accept_while_running_each_message_gets_its_own_run(rig, model):
    await rig.start(accept_while_running=False)
    await rig.send("cancel 1")
    call = await model.next_call()
    assert not (await rig.send("two")).delivered
    await rig.send("three")
    call.call_tools(("cancel", {"order": "1"}))
    model.script = echo
    (await rig.tools.get()).finish("cancelled")
    assert await rig.replies() == ["You said: cancelled", "You said: Customer: two", "You said: Customer: three"]


async def test_each_message_renews_the_steps(rig, model):
    model.script = lambda call: call.call_tools(("lookup", {"order": "1"}))
    await rig.start(max_steps=2)
    await rig.send("Go")
    (await rig.tools.get()).finish("one")
    second = await rig.tools.get()
    await rig.send("Go on")
    rig.on_tool = lambda use: use.finish("more")
    second.finish("two")
    [run] = await rig.runs()
    assert (run["status"], len(run["tool_calls"]), run["error"]) == ("out_of_budget", 4, "no answer after 2 steps")


async def test_a_run_that_is_out_of_time_tells_the_sender(rig, model):
    await rig.start(timeout=0.2)
    await rig.send("Привет")
    assert (await rig.replies())[0].startswith("Извините")
    assert (await rig.runs())[0]["status"] == "out_of_budget"


async def test_only_a_sign_of_more_makes_an_item_wait(rig, model):
    await rig.start()
    await rig.send("plain")
    assert (await rig.conversation()).messages[0].state == "read"
    other = replace(KEY, key="other")
    await rig.send("a long paste", other, more_coming=True)
    assert (await rig.conversation(other)).messages[0].state == "pending"
    await model.until(lambda: len(model.calls) == 2)


async def test_live_and_test_share_nothing_under_one_key(rig, model):
    await rig.start()
    await rig.send("live")
    live = await model.next_call()
    assert not (await rig.send("test", replace(KEY, mode="test"), id="1")).delivered
    assert (await model.next_call()).text == "Customer: test"
    assert not live.cancelled.is_set()


async def test_a_reply_goes_where_the_last_message_read_came_from(rig, model):
    await rig.start()
    await rig.send("From my phone", address="phone")
    await model.next_call()
    await rig.send("From my desk", address="desk")
    (await model.next_call()).answer("Hello")
    assert [reply.address for reply in (await rig.idle()).replies] == ["desk"]


async def test_a_full_backlog_refuses_only_that_sender(rig):
    await rig.start()
    await rig.send_voice()
    policy = Limits(backlog=2)
    await rig.db.write(accept, KEY, Item("a", "chat", "hi", sender=Sender("1")), policy)
    with pytest.raises(BacklogFull):
        await rig.db.write(accept, KEY, Item("b", "chat", "hi", sender=Sender("1")), policy)
    assert (await rig.db.write(accept, KEY, Item("c", "chat", "hi", sender=Sender("2")), policy)).queued == 3
