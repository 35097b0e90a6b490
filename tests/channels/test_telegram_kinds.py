"""Newer and rarer things that Telegram delivers."""

import json
from pathlib import Path

from tests.fakes.model import echo
from tests.fakes.telegram import group, mention
from tests.processes import MEDIA

RICH = json.loads(Path(__file__).with_name("telegram-rich-messages.json").read_text())
PICTURE = (MEDIA / "order-1042.png").read_bytes()


async def test_rich_messages_and_checklists_give_their_words_and_mentions(serve, telegram, model):
    model.script = echo
    await serve()
    for case in RICH:
        telegram.write(abs(case["chat"]), chat=group(case["chat"]) if case["chat"] < 0 else None, **case["fields"])
        [answer] = await telegram.replies(1, case["chat"])
        assert all(word in answer for word in case["words"]), answer


async def test_a_quoted_file_and_a_forwards_button_reach_the_model(serve, telegram, model):
    model.script = lambda call: call.answer(f"{len(call.images)} {call.last}")
    await serve()
    photo = telegram.write(2, chat=group(), photo=telegram.photo(PICTURE))
    telegram.write(1, chat=group(), reply_to_message=photo, **mention("what is this?"))
    origin = {"type": "channel", "date": 1, "chat": {"id": -7, "type": "channel", "title": "Shop"}, "message_id": 3}
    telegram.write(3, "In stock?", external_reply={"origin": origin, "photo": telegram.photo(PICTURE)})
    button = {"inline_keyboard": [[{"text": "Buy", "url": "https://shop.example/7"}]]}
    telegram.write(4, "A new tea", forward_origin=origin, reply_markup=button)
    assert [(await telegram.replies(1, chat))[0][0] for chat in (group()["id"], 3)] == ["1", "1"]
    assert "Buy, https://shop.example/7" in (await telegram.replies(1, 4))[0]


async def test_each_subscriber_who_writes_to_a_channel_has_a_session_and_gets_replies_in_their_topic(
    serve, telegram, model
):
    model.script = lambda call: call.answer(call.text)
    telegram.direct_chats.add(-9)
    await serve()
    for user in (1, 2):
        telegram.write(
            user, f"Secret {user}", group(-9, is_direct_messages=True), direct_messages_topic={"topic_id": user + 10}
        )
        await telegram.replies(user, -9)
    assert [(each["direct_messages_topic_id"], each["text"]) for each in telegram.sent] == [
        (11, "User1: Secret 1"),
        (12, "User2: Secret 2"),
    ]


async def test_an_allowed_group_is_still_allowed_as_a_supergroup(serve, telegram, model):
    model.script = lambda call: call.answer("Welcome")
    server = await serve(telegram={"allow": [-5]})
    telegram.write(chat=group(-5, type="group"), migrate_to_chat_id=group()["id"])
    await telegram.confirmed()
    await server.kill()
    await server.start()
    telegram.write(chat=group(), **mention("hello"))
    assert await telegram.replies(1, group()["id"]) == ["Welcome"]


async def test_a_link_that_telegram_refuses_costs_no_address(serve, telegram, model):
    model.script = lambda call: call.answer("[Terms](https://a.invalid/terms), [track](https://shop.example/7)")
    await serve()
    telegram.write(text="Links?")
    assert await telegram.replies(1) == ["Terms (https://a.invalid/terms), track (https://shop.example/7)"]
