import asyncio
import re
import time

import pytest

from midrun.agent.run import Run
from midrun.agent.session import settling
from midrun.agent.session.settling import HOLD
from midrun.intake.channel import Channel, Typing
from midrun.intake.session_keys import Origin
from midrun.memory.values import Attachment, Content, Item, Message, Sender
from tests.processes import MEDIA


def message(text="", at=100.0, heard="", **fields):
    content = Content("voice", heard) if heard else Content()
    return Message(1, 1, "read", Item("1", "chat", text, **fields), content, "1", False, False, 0, 1, at, at)


@pytest.fixture
def holds(monkeypatch):
    """Each hold that begins, by its end. None is over before the test is."""
    begun, is_quiet_until = asyncio.Queue(), Run._is_quiet_until

    async def watched(run, moment):
        if moment > time.time():
            begun.put_nowait(moment)
        return await is_quiet_until(run, moment)

    monkeypatch.setattr(Run, "_is_quiet_until", watched)
    monkeypatch.setattr(settling, "HOLD", 25)
    return begun


@pytest.mark.parametrize(
    "text",
    [
        "hi",
        "Hello!",
        "Good morning 👋",
        "Здравствуйте",
        "hola, buenas tardes",
        "Hi, I have a question",
        "I have a problem",
        "У меня вопрос",
        "It came broken and",
        "Two things:",
        "so...",
        "j'ai une question",
    ],
)
def test_a_sign_of_more_holds_the_answer(text):
    assert settling.held_until([message(text)], None) == 100 + HOLD


@pytest.mark.parametrize(
    "text",
    [
        "Hi, where is order 7?",
        "Hello?",
        "Cancel order 7",
        "I have a problem with order 7",
        "ok, thanks",
        "Где заказ",
        "👍",
        "Send it to Poland",
    ],
)
def test_a_whole_thought_is_not_held_unless_every_message_is(text):
    assert [settling.held_until([message(text)], seconds) for seconds in (None, 2)] == [100, 102]


def test_files_and_forwards_without_words_and_what_comes_during_a_hold_are_signs():
    photo = Attachment("photo", kind="image")
    assert settling.held_until([message(file=photo)], None) == 100 + HOLD
    assert settling.held_until([message("Your parcel is late.", forwarded_from="Post")], None) == 100 + HOLD
    assert settling.held_until([message(file=photo, heard="Where is my order?")], None) == 100
    assert settling.held_until([message("Which?", file=photo, album="a"), message(file=photo, album="a")], None) == 100
    burst = [message("hi"), message("my kettle leaks", 103), message("with order 1042", 106)]
    assert settling.held_until(burst, None) == 106 + HOLD
    assert settling.held_until([*burst, message("Where is it?", 120)], None) == 120


@pytest.mark.both_databases
async def test_a_fast_model_gives_one_answer_to_a_photo_and_then_its_pieces_of_a_question(
    shop, model, holds, monkeypatch
):
    await shop.start(settle_seconds=None)
    model.script = lambda call: call.answer(f"Answer {len(model.calls)}")
    await shop.send(file=MEDIA / "order-1042.png")
    await holds.get()
    await shop.send("I have a problem")
    await holds.get()
    monkeypatch.setattr(settling, "HOLD", 0.05)
    await shop.send("with order 1042")
    reply = await shop.reply()
    assert (reply.id, reply.text) == (1, "Answer 3")
    assert model.calls[-1].last.endswith("with order 1042")


@pytest.mark.both_databases
async def test_typing_holds_an_answer_until_the_message_comes(shop, model, holds):
    await shop.start(settle_seconds=None)
    await shop.send("Where is order 1042?")
    first = await model.next_call()
    await shop.site.pipeline.accept(Channel("http", "default"), [Typing(Origin("chat", Sender("c1")))])
    first.answer("About 1042.")
    await holds.get()
    await shop.send("Sorry, I mean 1057.")
    assert (await shop.answer("About 1057."))[1].text == "About 1057."
    assert holds.empty()


async def test_a_stale_drafts_file_is_dropped_with_it(shop, model, holds, monkeypatch):
    await shop.start(settle_seconds=None)
    await shop.send("The invoice for 7, please, and")
    (await model.next_call()).call_tools(("invoice", {"order": "7"}))
    call = await model.next_call()
    call.answer(re.search(r"\[invoice-7.pdf\]\(.*?\)", call.results[0])[0])
    await holds.get()
    monkeypatch.setattr(settling, "HOLD", 0)
    await shop.send("Never mind.")
    _, reply = await shop.answer("As you like.")
    assert (reply.id, reply.text, reply.files) == (1, "As you like.", [])


def test_typing_cannot_hold_an_answer_for_ever():
    assert settling.typing_until(500, 100) == 100 + settling.LONGEST_TYPING
