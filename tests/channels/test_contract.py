"""What every channel must do, against the real `midrun serve`."""

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack

import pytest

from midrun import wiring
from midrun.intake.channels import CHANNELS
from tests.channels.customers import CUSTOMERS
from tests.console.helpers import act, conversation, settings_of
from tests.fakes.callback import Callback
from tests.fakes.model import echo
from tests.fakes.speech import HEARD, FakeSpeech
from tests.processes import MEDIA

PICTURE = (MEDIA / "order-1042.png").read_bytes()
VOICE_NOTE = (MEDIA / "returns.ogg").read_bytes()


@pytest.fixture(params=CUSTOMERS)
async def customer(request, serve, telegram):
    async with AsyncExitStack() as stack:
        customer = request.param(telegram, await stack.enter_async_context(Callback()))
        if isinstance(customer, AbstractAsyncContextManager):
            await stack.enter_async_context(customer)
        customer.speech = await stack.enter_async_context(FakeSpeech())
        customer.server = await serve(speech={"base_url": customer.speech.url}, **customer.settings)
        yield customer
        assert "never-be-logged" not in customer.server.output


async def write_while_away(customer, texts):
    """Where the channel keeps no backlog, its client sends them once midrun is back."""
    if hasattr(customer, "write_while_away"):
        await customer.write_while_away(texts, customer.server.start)
        return
    await customer.server.start()
    for text in texts:
        await customer.write(text)


def in_order(text, *pieces):
    places = [text.find(piece) for piece in pieces]
    return [text.count(piece) for piece in pieces] == [1] * len(pieces) and places == sorted(places)


def count(number):
    return lambda found: len(found) >= number


def test_every_channel_is_in_the_suite():
    assert {each.channel for each in CUSTOMERS} == set(CHANNELS)


async def test_text_a_slow_voice_note_and_a_screenshot_get_one_answer_and_the_set_up_checks_out(customer, model):
    is_heard = asyncio.Event()

    async def listen_slowly(_):
        await is_heard.wait()

    customer.speech.trouble = listen_slowly
    await customer.write("Where is it?")
    first = await model.next_call()
    await customer.write("Listen to this.", file=VOICE_NOTE)
    await customer.speech.until(lambda: customer.speech.requests)
    first.answer("Too early")
    await customer.write("It is this one.", file=PICTURE)
    await customer.deliver_again()
    assert len(model.calls) == 1
    is_heard.set()
    while not (call := await model.next_call()).images:
        pass
    assert in_order(call.text, "Where is it?", HEARD, "It is this one.")
    assert len(call.images) == 1
    call.answer("Shipped")
    [answer] = await customer.received(count(1))
    assert answer.text == "Shipped"
    await customer.write("When?", quoting=answer)
    assert (await model.next_call()).last.startswith('[In reply to: "Shipped"]')
    metrics = (await customer.server.http.get("/metrics")).text
    assert f'midrun_messages_total{{channel="{customer.channel}",delivered="true"}} 2.0' in metrics
    async with wiring.open_channels(settings_of(customer.server)) as channels:
        [channel] = [each for each in channels if each.name == customer.channel]
        assert [finding.state for finding in await channel.check()] == ["ok"]


async def test_a_kill_in_mid_run_and_a_backlog_get_one_answer_which_arrives_whole(customer, model):
    words = [f"word{number}" for number in range(1200)]
    backlog = ["Are you there?", "Begin with the prices.", "Then the delivery."]
    await customer.write("Tell me everything.")
    await model.next_call()
    await customer.server.kill()
    await write_while_away(customer, backlog)
    while backlog[-1] not in (call := await model.next_call()).text:
        pass
    assert in_order(call.text, "Tell me everything.", *backlog)
    call.answer(" ".join(words))
    found = await customer.received(lambda found: any(words[-1] in each.text for each in found))
    assert "".join(each.text for each in found).replace(" ", "") == "".join(words)


async def test_a_reply_has_files_and_buttons_and_a_quote_or_a_press_finds_it(customer, model):
    model.script = echo
    await customer.write("Send the label, please.")
    await customer.received(count(1))
    await act(customer.server, "replies", customer.session, files={"file": ("label.png", PICTURE)})
    await act(customer.server, "replies", customer.session, json={"text": "Is it right?", "buttons": ["Yes", "No"]})
    _, label, question = await customer.received(count(3))
    assert (label.files, question.text, question.buttons) == ([PICTURE], "Is it right?", ["Yes", "No"])
    await customer.write("Too small", quoting=label)
    await customer.press(question, "No")
    await act(customer.server, "hand-back", customer.session)
    answer = (await customer.received(count(4)))[-1].text
    assert all(words in answer for words in ('[In reply to: "label.png"]', ': "Is it right?"]'))
    assert answer.endswith("No")


async def test_replies_wait_out_an_outage_in_order(customer, model):
    if not customer.can_be_down:
        pytest.skip("its client collects the replies")
    model.script = lambda call: call.answer(call.last.split()[-1].strip("."))
    customer.go_down()
    for number, text in enumerate(["one", "two"], 1):
        await customer.write(f"Please say {text}.")
        await conversation(customer.server, lambda found, n=number: len(found["replies"]) == n, customer.session)
    await customer.server.printed("reply delayed")
    customer.come_back()
    assert [each.text for each in await customer.received(count(2))] == ["one", "two"]
