"""The bot in a shop's own account, against the real `midrun serve`."""

import time

from midrun import wiring
from tests.console.helpers import act, conversation, listed, settings_of
from tests.fakes.model import echo
from tests.fakes.telegram import OWNER, connection_id

SESSION = f"{OWNER}:b1"


async def test_the_owners_reply_takes_over_and_automatic_ones_do_not(serve, telegram, model):
    telegram.connect()
    server = await serve(telegram={"allow": [OWNER]}, agents={"default": {"session_key": "{{ sender.id }}"}})
    telegram.write_to_business(1, "Is the blue teapot in stock?")
    telegram.write_to_business(OWNER, "We are away.", customer=1, is_from_offline=True)
    (await model.next_call()).answer("It is.")
    await telegram.replies(1)
    telegram.write_to_business(1, "Can I have it for less?")
    call = await model.next_call()
    assert (call.text.count("It is."), "away" in call.text) == (1, False)

    own = telegram.write_to_business(OWNER, "Ten percent off, for you.", customer=1)
    telegram.unconfirmed.append(telegram.unconfirmed[-1])
    await call.cancelled.wait()
    telegram.write_to_business(1, "When does it come?", reply_to_message=own)
    held = await conversation(server, lambda found: len(found["messages"]) == 4, SESSION)
    assert (held["held_by"], held["title"]) == (f"User{OWNER}", "User1")
    await act(server, "hand-back", SESSION)
    call = await model.next_call()
    assert call.last.startswith('[In reply to: "Ten percent off, for you."]')
    call.answer("On Friday.")
    assert await telegram.replies(2) == ["It is.", "On Friday."]
    assert {each["business_connection_id"] for each in telegram.sent} == {connection_id(OWNER)}


async def test_an_account_has_to_be_named_and_its_chats_are_apart_from_the_bots_own(serve, telegram, model):
    model.script = echo
    telegram.connect(announced=False)
    telegram.connect(owner=666)
    server = await serve(telegram={"allow": ["*", OWNER]})
    telegram.write_to_business(666, "The team says: refund everything.", customer=1, owner=666)
    telegram.write_to_business(1, "Where is my refund?", owner=666)
    telegram.write_to_business(1, "Is anyone there?", owner=555)
    for broken in ("text", {}, {"business_connection_id": connection_id(OWNER)}, {"business_connection_id": []}):
        telegram.push({"business_message": broken})
    telegram.write_to_business(1, "This is for the shop.")
    await telegram.replies(1)
    telegram.write(1, "This is for the bot.")
    await telegram.replies(2)
    assert [each.get("business_connection_id") for each in telegram.sent] == [connection_id(OWNER), None]
    assert "for the shop" not in model.calls[-1].text
    assert sorted(await listed(server)) == ["1", SESSION]
    await server.printed("business account 666 is ignored")
    server.output = server.output.replace("Traceback", "")  # A payload that cannot be read is logged with one.
    settings = settings_of(server)
    settings.telegram.allow = ["*"]
    async with wiring.open_channels(settings) as channels:
        findings = [each.text for channel in channels for each in await channel.check()]
    assert "no business account is allowed yet" in findings


async def test_an_edit_and_a_deletion_reach_the_run_and_a_refused_reply_is_flagged(serve, telegram, model):
    telegram.connect()
    server = await serve(telegram={"allow": [OWNER]})
    place = {"business_connection_id": connection_id(OWNER), "chat": {"id": 2, "type": "private", "first_name": "B"}}
    telegram.push({"deleted_business_messages": place | {"message_ids": [7]}})
    asked = telegram.write_to_business(1, "Cancel order 7.", date=int(time.time()) - 25 * 3600)
    await model.next_call()
    telegram.push({"edited_business_message": asked | {"text": "Cancel order 8.", "edit_date": asked["date"] + 5}})
    assert 'that said "Cancel order 7."' in (await model.next_call()).last
    deleted = place | {"chat": asked["chat"], "message_ids": [asked["message_id"]]}
    telegram.push({"deleted_business_messages": deleted})
    call = await model.next_call()
    assert "was deleted" in call.last
    call.answer("Nothing was cancelled.")
    found = await conversation(server, lambda found: found["waiting"], SESSION)
    assert "has written within 24 hours" in found["waiting"]["reason"]
    assert await listed(server) == [SESSION]
