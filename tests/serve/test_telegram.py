"""The bot as its users meet it: access, groups, commands and sending."""

import asyncio
import itertools
import json

from tests.fakes.model import echo
from tests.fakes.telegram import ME, FakeTelegram, Refusal, group, mention
from tests.processes import MEDIA
from tests.serve.helpers import stored

GROUP = group()
PICTURE = (MEDIA / "order-1042.png").read_bytes()


async def test_text_a_screenshot_and_a_spoken_correction_get_one_answer(serve, telegram, model):
    server = await serve()
    telegram.write(text="Where is order 1042?")
    await model.next_call()
    telegram.write(photo=telegram.photo(PICTURE), caption="This one")
    telegram.write(voice=telegram.file((MEDIA / "correction.ogg").read_bytes(), duration=4))
    await telegram.until(lambda: any(method == "sendChatAction" for method, _ in telegram.requests))
    call = await model.until(lambda: next((each for each in model.calls if "1057" in each.text), None), 300)
    assert len(call.images) == 1
    call.answer("Order 1057 is being packed")
    assert await telegram.replies(1) == ["Order 1057 is being packed"]
    await server.printed("run ended")
    logged = [json.loads(line) for line in server.output.splitlines() if line.startswith("{")]
    assert not any(
        words in str([each | {"seconds": 0, "time": 0} for each in logged]) for words in ("1042", "1057", "User1")
    )


async def test_a_stranger_is_told_their_id_once_and_costs_nothing(serve, telegram, model):
    model.script = echo
    server = await serve(telegram={"allow": [1]})
    telegram.write(7, "Hello?")
    telegram.write(7, voice=telegram.file(b"sound", duration=1))
    await telegram.replies(1, 7)
    await telegram.confirmed()
    telegram.write(1, "Hello")
    await telegram.replies(1)
    await server.kill(15)
    await server.start()
    telegram.write(7, "Привет")
    telegram.write(1, "Again")
    await telegram.replies(2)
    assert telegram.texts(7) == ["This bot is private. To get access, give its owner your id: 7"]
    assert (telegram.downloads, len(model.calls)) == ([], 2)


async def test_an_unreadable_update_holds_up_no_other_and_ids_may_start_again(serve, telegram, model):
    model.script = echo
    telegram.push({"message": {"chat": "nonsense"}})
    telegram.push({"future_kind": {}})
    telegram.write(2, "Half \ud83d an emoji", photo="not a list", date="yesterday")
    telegram.write(1, "Plain")
    await serve()
    assert await telegram.replies(1) == ["You said: User1: Plain"]
    assert await telegram.replies(1, 2) == ["You said: 2: Half ? an emoji"]
    await telegram.confirmed()
    telegram.update_ids = itertools.count(5)
    telegram.write(1, "After an idle week")
    await telegram.replies(2)


async def test_in_a_group_only_the_runs_authors_can_add_to_it_or_stop_it(serve, telegram, model):
    await serve()
    telegram.write(2, "Small talk", GROUP)
    telegram.write(1, chat=GROUP, **mention("which tea?"))
    first = await model.next_call()
    assert "[Said to others in the group]\nUser2: Small talk" in first.last
    telegram.write(2, chat=GROUP, voice=telegram.file(b"sound", duration=1))
    telegram.write(2, "/stop", GROUP)
    await telegram.confirmed()
    assert not first.cancelled.is_set()
    last = telegram.write(1, "green, I mean", GROUP)
    (await model.next_call()).answer("Sencha")
    assert await telegram.replies(1, GROUP["id"]) == ["Sencha"]
    assert telegram.sent[0]["reply_parameters"]["message_id"] == last["message_id"]
    assert telegram.downloads == []

    telegram.admins.add(3)
    telegram.write(2, "And black?", GROUP, reply_to_message={**last, "from": ME, "text": "Sencha"})
    call = await model.next_call()
    telegram.write(3, f"/stop@{ME['username']}", GROUP)
    await call.cancelled.wait()
    assert (await telegram.replies(2, GROUP["id"]))[1] == "Stopped."


async def test_commands_are_answered_in_the_senders_language_and_can_be_reworded(serve, telegram, model):
    model.script = echo
    await serve(notices={"en": {"fresh": "Clean slate."}})
    telegram.write(2, "/start", language="ru")
    assert (await telegram.replies(1, 2))[0].startswith("Здравствуйте!")
    telegram.write(text="A secret")
    await telegram.replies(1)
    telegram.write(text="/new")
    telegram.write(text="What did I say?")
    assert (await telegram.replies(3))[1] == "Clean slate."
    assert model.calls[-1].text == "User1: What did I say?"


async def test_a_blocked_or_rate_limited_chat_stalls_no_other(serve, telegram, model, tmp_path):
    async def limit(params):
        if params["chat_id"] == 3 and not telegram.texts(1):
            raise Refusal(429, "Too Many Requests: retry after 1", retry_after=1)

    model.script = echo
    telegram.blocked.add(2)
    telegram.before["sendMessage"] = limit
    server = await serve()
    telegram.write(2, "Blocked")
    telegram.write(3, "Limited")
    await server.printed("reply failed")
    await server.printed("reply delayed")
    telegram.write(1, "Free")
    await telegram.replies(1, 3)
    telegram.blocked.clear()
    telegram.write(2, "Unblocked")
    assert await telegram.replies(1, 2) == ["You said: User2: Unblocked"]
    assert [message["chat_id"] for message in telegram.sent] == [1, 3, 2]
    assert stored(tmp_path, "SELECT state FROM outbox WHERE address = '2' ORDER BY id")[0] == ("failed",)


async def test_a_migrated_group_keeps_its_reply_and_its_history(serve, telegram, model):
    await serve()
    telegram.write(chat=group(-5, type="group"), **mention("remember oolong"))
    call = await model.next_call()
    telegram.migrated[-5] = GROUP["id"]
    call.answer("Noted")
    assert await telegram.replies(1, GROUP["id"]) == ["Noted"]
    telegram.write(chat=GROUP, migrate_from_chat_id=-5)
    telegram.write(chat=GROUP, **mention("what was it?"))
    assert "remember oolong" in (await model.next_call()).text


async def test_a_hundred_forwards_are_all_read_and_a_flood_starves_nobody(serve, telegram, model):
    model.check_spec = False
    model.script = lambda call: call.answer("Read")
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "A friend"}
    telegram.before["download"] = lambda _: asyncio.Event().wait()
    for _ in range(510):
        telegram.write(2, voice=telegram.file(b"sound", duration=3600))
    for number in range(100):
        telegram.write(text=f"Forward {number}.", forward_origin=origin)
    await serve()
    await telegram.replies(5)
    assert model.calls[-1].text.count("[Forwarded from A friend]") == 100
    assert [text[:8] for text in telegram.texts(2)] == ["Too many"]
    assert (len(telegram.downloads), telegram.rate_limited) == (4, 0)


async def test_a_bad_link_costs_only_its_formatting(serve, telegram, model):
    model.script = lambda call: call.answer("See [the terms](terms.md)")
    await serve()
    telegram.write(text="Terms?")
    assert await telegram.replies(1) == ["See the terms (terms.md)"]


async def test_each_agent_can_have_its_own_bot_and_model(serve, telegram, model):
    model.script = lambda call: call.answer(f"{call.body['model']}: {call.text}")
    async with FakeTelegram("800200:another-token") as other:
        sales = {"model": {"name": "big"}, "telegram": {"token": other.token, "api_url": other.url}}
        await serve(agents={"default": {}, "sales": sales})
        telegram.write(text="Support?")
        other.write(text="Sales?")
        assert await telegram.replies(1) == ["fake: User1: Support?"]
        assert await other.replies(1) == ["big: User1: Sales?"]
