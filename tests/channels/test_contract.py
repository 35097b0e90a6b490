"""What every channel must do, against the real `midrun serve`."""

import pytest

from midrun import wiring
from midrun.intake.channels import CHANNELS
from tests.channels.customers import CUSTOMERS
from tests.console.helpers import act, conversation, settings_of
from tests.fakes.callback import Callback
from tests.fakes.model import echo
from tests.processes import MEDIA

PICTURE = (MEDIA / "order-1042.png").read_bytes()


@pytest.fixture(params=CUSTOMERS)
async def customer(request, serve, telegram):
    async with Callback() as callback:
        customer = request.param(telegram, callback)
        customer.server = await serve(**customer.settings)
        yield customer


def count(number):
    return lambda found: len(found) >= number


def test_every_channel_is_in_the_suite():
    assert {each.channel for each in CUSTOMERS} == set(CHANNELS)


async def test_a_burst_with_a_file_and_a_repeat_gets_one_answer_and_the_set_up_checks_out(customer, model):
    await customer.write("Where is it?")
    first = await model.next_call()
    await customer.write("This one", file=PICTURE)
    await first.cancelled.wait()
    call = await model.next_call()
    await customer.deliver_again()
    assert (call.text.count("This one"), len(call.images)) == (1, 1)
    call.answer("Shipped")
    [answer] = await customer.received(count(1))
    assert answer.text == "Shipped"
    await customer.write("When?", quoting=answer)
    assert (await model.next_call()).last.startswith('[In reply to: "Shipped"]')
    metrics = (await customer.server.http.get("/metrics")).text
    assert f'midrun_messages_total{{channel="{customer.channel}",delivered="true"}} 1.0' in metrics
    async with wiring.open_channels(settings_of(customer.server)) as channels:
        [channel] = [each for each in channels if each.name == customer.channel]
        assert [finding.state for finding in await channel.check()] == ["ok"]


async def test_what_was_acknowledged_survives_a_kill_and_a_long_answer_arrives_whole(customer, model):
    words = [f"word{number}" for number in range(1200)]
    await customer.write("Tell me everything")
    await customer.server.kill()
    model.script = lambda call: call.answer(" ".join(words))
    await customer.server.start()
    found = await customer.received(lambda found: any(words[-1] in each.text for each in found))
    assert "".join(each.text for each in found).replace(" ", "") == "".join(words)


async def test_a_reply_has_files_and_buttons_and_a_quote_or_a_press_finds_it(customer, model):
    model.script = echo
    await customer.write("The label, please")
    await customer.received(count(1))
    await act(customer.server, "replies", customer.session, files={"file": ("label.png", PICTURE)})
    await act(customer.server, "replies", customer.session, json={"text": "Is it right?", "buttons": ["Yes", "No"]})
    _, label, question = await customer.received(count(3))
    assert (label.files, question.text, question.buttons) == ([PICTURE], "Is it right?", ["Yes", "No"])
    await customer.write("Too small", quoting=label)
    await customer.press(question, "No")
    await act(customer.server, "hand-back", customer.session)
    answer = (await customer.received(count(4)))[-1].text
    assert all(words in answer for words in ('[In reply to: "label.png"]', '[In reply to: "Is it right?"]'))
    assert answer.endswith("No")


async def test_replies_wait_out_an_outage_in_order(customer, model):
    if not customer.can_be_down:
        pytest.skip("its client collects the replies")
    model.script = lambda call: call.answer(call.last.split()[-1])
    customer.go_down()
    for number, text in enumerate(["one", "two"], 1):
        await customer.write(text)
        await conversation(customer.server, lambda found, n=number: len(found["replies"]) == n, customer.session)
    await customer.server.printed("reply delayed")
    customer.come_back()
    assert [each.text for each in await customer.received(count(2))] == ["one", "two"]
