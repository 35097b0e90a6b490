"""Several operators at one desk: what each had seen, and who is still owed an answer."""

import pytest

from midrun.intake.channel import Capabilities, Undelivered
from midrun.memory import listing
from tests.console.desk import words_in
from tests.fakes.model import echo


@pytest.fixture
async def pair(desk, model):
    """Two operators, who have both looked at a conversation in which the agent has asked for a person."""

    def hand_over(call):
        call.answer("One moment.") if call.results else call.call_tools(("hand_to_person", {"summary": "A refund."}))

    model.script = hand_over
    await desk.start()
    await desk.write("I want a refund", id="first")
    await desk.settle()
    model.script = echo
    both = await desk.hire("Day"), await desk.hire("Night")
    for each in both:
        await each.look()
    return both


@pytest.mark.both_databases
async def test_of_two_who_take_over_one_has_it_and_the_other_is_told(pair):
    day, night = pair
    await day.do("take-over")
    for action in ("take-over", "hand-back", "dismiss"):
        question, yes = await night.asked(action)
        assert question == "Day has this conversation."
    found = await night.look()
    assert (found["held_by"], found["waiting"]["reason"]) == ("Day", "A refund.")
    assert (await night.asked("hand-back"))[0] == question  # Having seen it is not having confirmed it.

    assert (await night.do("take-over", **yes))["held_by"] == "Night"
    assert (await day.asked("hand-back", **yes))[0] == "Night has this conversation."


async def test_an_edit_of_the_last_message_is_answered_though_a_person_answered_it_and_left(pair, desk):
    day, _ = pair
    await day.do("take-over")
    await desk.write("For order 1042", id="second")
    await day.look()
    await day.do("replies", "chat", "I will refund 1042.")
    await day.do("hand-back")
    await desk.write("For order 1057", edits="second")
    await desk.settle()
    assert (await day.look())["replies"][-1]["text"].endswith("For order 1057")


async def test_a_customers_burst_does_not_hide_a_colleagues_reply(pair, desk):
    day, night = pair
    await day.do("replies", "chat", "It is refunded.")
    for number in range(6):
        await desk.write(f"Message {number}")
    question, _ = await night.asked("replies", "chat", "We cannot refund it.")
    assert "Day replied: “It is refunded.”" in question


@pytest.mark.both_databases
async def test_a_reply_written_without_sight_of_a_colleagues_is_held(pair):
    day, night = pair
    await day.do("replies", text="Yes, in full.")
    await day.do("replies", text="Today.")  # One's own reply is no news.
    question, yes = await night.asked("replies", text="No refunds.")
    assert question.splitlines() == [
        "Day has this conversation.",
        "Day replied: “Yes, in full.”",
        "Day replied: “Today.”",
    ]
    await day.do("replies", text="By card.")
    question, yes = await night.asked("replies", text="No refunds.", **yes)
    assert question == "Day replied: “By card.”"
    await night.do("replies", text="Sorry, by transfer.", **yes)
    assert [each["text"] for each in (await day.look())["replies"]][-2:] == ["By card.", "Sorry, by transfer."]


async def test_a_message_that_arrives_just_before_send_waits_until_it_is_answered(desk, pair):
    day, _ = pair
    await day.do("take-over")
    await desk.write("And the lid?")
    question, yes = await day.asked("replies", text="Refunded.")
    assert question == "Customer wrote: “And the lid?”"
    assert (await day.do("replies", text="Refunded.", **yes))["waiting"][
        "reason"
    ] == "Wrote meanwhile, and waits for Day."
    await day.look()
    await day.do("hand-back")  # To the agent it would look answered.
    assert await day.listed(queue="waiting") == ["chat"]
    assert (await day.do("replies", text="The lid too."))["waiting"] is None


async def test_a_customer_whose_run_is_taken_over_waits_under_the_right_name(desk, model):
    admin = await desk.start()
    night = await desk.hire("Night")
    await desk.write("Where is my order?")
    await model.next_call()
    assert (await admin.do("take-over"))["waiting"]["reason"] == "Has had no answer, and waits for Admin."
    since = (await admin.look())["waiting"]["since"]
    assert (await night.do("take-over"))["waiting"] == {
        "since": since,
        "reason": "Has had no answer, and waits for Night.",
    }
    assert (await night.do("hand-back"))["waiting"] is None
    assert "Where is my order?" in (await model.next_call()).last


async def test_an_unanswered_customer_leaves_the_queue_only_on_a_persons_word(desk, model):
    model.script = lambda call: call.answer("")
    admin = await desk.start()
    await desk.write("Hello")
    await desk.settle()
    await admin.do("hand-back")  # The agent tries again, and fails again.
    await desk.settle()
    assert [run["status"] for run in (await admin.look())["runs"]] == ["failed"] * 2
    assert await admin.listed(queue="waiting") == ["chat"]
    question, yes = await admin.asked("dismiss")
    assert question == "The customer has had no answer."
    await admin.do("dismiss", **yes)
    await admin.do("take-over")
    assert (await admin.do("hand-back")) | {"active_at": 0} == (await admin.do("take-over")) | {
        "active_at": 0,
        "held_by": None,
    }
    assert await admin.listed(queue="waiting") == []


async def test_an_edit_of_an_answered_message_is_marked_and_waits_again(desk, pair):
    day, _ = pair
    await desk.write("Send it to Elm Street", id="address")
    await desk.settle()
    await day.look()
    await day.do("replies", text="Will do.")
    await desk.write("And in blue", id="colour")
    await day.look()
    await day.do("replies", text="In blue.")
    for ref, text in {"address": "Send it to Oak Street", "colour": "And in red", "first": "I want a new one"}.items():
        await desk.write(text, edits=ref)
        assert (await day.look())["waiting"]["reason"] == "Wrote again, and waits for Day."
        assert f"Edited {text} Waiting for a person" in words_in(await day.thread())
        await day.do("replies", text="Noted.")

    await desk.write("By Friday", id="when")
    await day.look()
    await desk.write("By Monday", edits="when")  # Not yet answered, so it is changed in its place.
    assert "Edited By Monday" in words_in(await day.thread())
    assert "edited a message: “By Monday”" in (await day.asked("replies", text="Friday it is."))[0]


@pytest.mark.both_databases
async def test_assigning_and_revoking_put_a_conversation_in_the_right_queue(desk, pair, model):
    day, night = pair
    await day.do("replies", text="I will ask a colleague.")
    assert (await day.attempt("assign", to="Nobody")).status_code == 404
    assert (await day.do("assign", to="Night"))["waiting"]["reason"] == "Assigned by Day, and waits for Night."
    assert (await day.listed(queue="mine"), await night.listed(queue="mine")) == ([], ["chat"])
    counts = [(await desk.rig.db.read(listing.calls, each.name))[0] for each in pair]
    assert counts == [0, 1]

    await night.look()
    await night.do("replies", text="Here I am.")
    assert (await desk.admin.http.delete("/v1/operators?name=Night")).status_code == 204
    found = await day.look()
    assert found["held_by"] is None and found["waiting"]["reason"].startswith("Back in the queue")
    assert "Night has" not in words_in(await day.thread())
    await desk.write("Anyone?")
    await desk.settle()
    assert (await day.look())["replies"][-1]["text"] == "You said: Customer: Anyone?"


@pytest.mark.both_databases
async def test_rows_show_what_is_unread_the_last_word_and_who_is_there(desk, pair):
    day, night = pair
    await desk.write("Hello", "other", "Other")
    await desk.settle("other")
    assert ["unread" in row for row in await day.rows()] == [True, True]
    through = (await day.look())["messages"][-1]["number"]
    await day.http.post("/conversations/1/visit", params={"doing": "typing", "through": through})
    assert ["unread" in row for row in await day.rows()] == [False, True]
    first, _ = await night.rows()
    assert "unread" in first and "Agent: One moment." in first and "Day is typing" in first
    assert "Day is typing" in words_in(await night.thread()) and "is typing" not in await day.thread()

    await day.do("replies", text="On its way.")
    await day.http.post("/conversations/1/visit?doing=leaving")
    [mine] = await day.rows(queue="mine")
    assert "Day: On its way." in mine and "unread" not in mine and "With you" in mine
    assert "Day is" not in await night.page()
    await desk.write("Thanks")
    [waiting] = await day.rows(queue="waiting")
    assert "unread" in waiting and ">Thanks<" in waiting
    for query, count in [
        ({"channel": "rig"}, 2),
        ({"channel": "http"}, 0),
        ({"agent": "default"}, 2),
        ({"agent": "x"}, 0),
    ]:
        assert len(await day.rows(**query)) == count


async def test_a_late_reply_is_marked_and_the_mark_of_a_failed_one_can_be_cleared(desk, model, monkeypatch):
    model.script = echo
    admin = await desk.start()
    await desk.write("Hello")
    [reply] = (await desk.rig.idle()).replies
    assert "Reply delayed" not in await admin.page()
    monkeypatch.setattr(listing, "DELAYED_AFTER", 0)
    assert "Reply delayed" in await admin.page()

    await desk.settle()
    await desk.rig.pipeline.accept(desk.rig.channel, [Undelivered(reply.id, "the chat is gone")])
    await admin.do("replies", text="Are you there?")
    assert "Not delivered" in await admin.page() and "A reply was not delivered." in await admin.thread()
    await admin.do("dismiss")
    assert "Not delivered" not in await admin.page()
    assert "Not delivered: the chat is gone" in await admin.thread()  # The bubble goes on telling the truth.


async def test_an_operator_is_warned_before_writing_outside_the_reply_window(desk, model):
    model.script = echo
    admin = await desk.start()
    desk.rig.channel.capabilities = Capabilities(reply_window=86400)
    await desk.write("Hello")
    await desk.settle()
    assert "free text" not in await admin.thread()

    await desk.rig.db.write(lambda tx: tx.execute("UPDATE inbox SET accepted_at = accepted_at - 90000"))
    assert "only for 24 hours" in await admin.thread()
    await admin.look()
    question, yes = await admin.asked("replies", text="Still there?")
    assert "only for 24 hours" in question and "will fail" in question
    await admin.do("replies", text="Still there?", **yes)
    desk.rig.channel.capabilities = Capabilities(reply_window=86400, sends_late=True)
    assert "inside your template" in await admin.thread()
