"""Failures that other bots' users have reported, against the real `midrun serve` process."""

import asyncio
import sqlite3
from contextlib import closing

from tests.fakes.model import echo
from tests.fakes.telegram import FILE_LIMIT, group, mention, units
from tests.processes import MEDIA
from tests.serve.helpers import free_port, stored

PICTURE = (MEDIA / "order-1042.png").read_bytes()


async def test_a_message_between_two_parts_of_a_reply_does_not_cut_it_short(serve, telegram, model):
    await serve()
    telegram.write(text="Tell me everything")
    go_on = asyncio.Event()
    telegram.after["sendMessage"] = lambda _: go_on.wait()
    (await model.next_call()).answer("a" * 4000 + "\n" + "b" * 4000)
    await telegram.replies(1)
    telegram.write(text="And one more thing")
    (await model.next_call()).answer("The next answer")
    go_on.set()
    assert [text[:3] for text in await telegram.replies(3)] == ["aaa", "bbb", "The"]


async def test_a_quote_reaches_the_model_while_it_is_busy(serve, telegram, model):
    await serve()
    earlier = telegram.write(text="The blue teapot")
    await model.next_call()
    telegram.write(text="This one, please", reply_to_message=earlier)
    assert '[In reply to: "The blue teapot"]\nUser1: This one, please' in (await model.next_call()).last


async def test_a_split_paste_is_one_run(serve, telegram, model):
    model.script = lambda call: call.answer("Got it")
    await serve()
    for letter, length in (("a", 4053), ("b", 4054), ("c", 604)):
        telegram.write(text=letter * length)
        await telegram.confirmed()
    assert await telegram.replies(1) == ["Got it"]
    [call] = model.calls
    assert call.last == "\n\n".join(f"User1: {part}" for part in ("a" * 4053, "b" * 4054, "c" * 604))


async def test_an_album_with_slow_downloads_gets_one_reply_that_saw_it_all(serve, telegram, model):
    model.script = lambda call: call.answer(f"{len(call.images)} photos")
    photos = [telegram.photo(PICTURE) for _ in range(3)]
    gates = {sizes[0]["file_id"]: asyncio.Event() for sizes in photos}
    telegram.before["download"] = lambda file_id: gates[file_id].wait()
    server = await serve()
    for sizes in photos:
        telegram.write(photo=sizes, media_group_id="album")
    for number, gate in enumerate(gates.values(), 1):
        gate.set()
        await server.printed(f'item normalized", "message_id": {number}')
    assert await telegram.replies(1) == ["3 photos"]
    assert len(model.calls) == 1


async def test_the_reply_follows_an_edit_made_mid_run(serve, telegram, model):
    await serve()
    message = telegram.write(text="A table for two")
    first = await model.next_call()
    telegram.edit(message, text="A table for six")
    second = await model.next_call()
    await first.cancelled.wait()
    assert second.last.endswith('that said "A table for two"]\nUser1: A table for six')
    second.answer("Six it is")
    assert await telegram.replies(1) == ["Six it is"]


async def test_messages_sent_while_down_are_answered_after_the_start(serve, telegram, model):
    model.script = echo
    telegram.write(text="Anyone there?")
    telegram.write(text="Hello?")
    await serve()
    assert await telegram.replies(1) == ["You said: User1: Anyone there?\n\nUser1: Hello?"]


async def test_a_kill_just_after_acknowledging_a_webhook_loses_nothing(serve, telegram, model):
    port = free_port()
    server = await serve(http={"port": port}, telegram={"public_url": f"http://127.0.0.1:{port}"})
    await telegram.until(lambda: telegram.webhook)
    telegram.write(text="Do not lose me")
    assert await telegram.post_to_webhook(secret="wrong") == 403
    assert await telegram.post_to_webhook() == 200
    await server.kill()
    model.script = echo
    await server.start()
    assert await telegram.replies(1) == ["You said: User1: Do not lose me"]


async def test_an_update_that_cannot_be_written_is_not_confirmed(serve, telegram, model, tmp_path):
    model.script = echo
    server = await serve()
    with closing(sqlite3.connect(tmp_path / ".midrun/midrun.db", isolation_level=None)) as db:
        db.execute("CREATE TRIGGER fault BEFORE INSERT ON inbox BEGIN SELECT RAISE(ABORT, 'out of order'); END")
        telegram.write(text="Keep me")
        await server.printed("(?s)cannot use the store.*cannot use the store")
        assert len(telegram.unconfirmed) == 1
        assert (await server.http.post("/v1/messages", json={"session": "a", "text": "hi"})).status_code == 503
        db.execute("DROP TRIGGER fault")
    assert await telegram.replies(1) == ["You said: User1: Keep me"]
    await telegram.confirmed()


async def test_a_send_whose_response_is_lost_is_recorded_as_uncertain(serve, telegram, model, tmp_path):
    model.script = echo
    telegram.lose_responses = lambda params: "First" in params["text"]
    await serve()
    telegram.write(text="First")
    await telegram.replies(1)
    telegram.write(text="Second")
    assert [text[-6:].strip() for text in await telegram.replies(4)] == ["First", "First", "First", "Second"]
    assert stored(tmp_path, "SELECT state FROM outbox ORDER BY id")[0] == ("uncertain",)
    assert "may not have arrived" in stored(tmp_path, "SELECT flag FROM sessions")[0][0]


async def test_a_file_over_the_limit_is_reported_and_the_text_is_answered(serve, telegram, model):
    model.script = echo
    await serve()
    telegram.write(document=telegram.file(bytes(FILE_LIMIT + 1), file_name="scan.pdf"))
    telegram.write(text="Is this right?")
    notice, answer = await telegram.replies(2)
    assert notice == "That file is larger than 20 MB, so I cannot open it."
    assert '"scan.pdf" could not be read' in answer
    assert answer.endswith("Is this right?")


async def test_five_thousand_emoji_are_split_by_utf16_length(serve, telegram, model):
    model.script = lambda call: call.answer("🫖" * 5000)
    await serve()
    telegram.write(text="Teapots, please")
    parts = await telegram.replies(3)
    assert "".join(parts) == "🫖" * 5000
    assert [units(part) for part in parts] == [4096, 4096, 1808]


async def test_angle_brackets_arrive_intact_with_their_formatting(serve, telegram, model):
    model.script = lambda call: call.answer("Use **Optional<str>** or `List<int>`")
    await serve()
    telegram.write(text="Which type?")
    assert await telegram.replies(1) == ["Use Optional<str> or List<int>"]
    marks = [(each["type"], each["offset"], each["length"]) for each in telegram.sent[0]["entities"]]
    assert marks == [("bold", 4, 13), ("code", 21, 9)]


async def test_a_mention_in_a_forums_general_topic_is_answered_there(serve, telegram, model):
    model.script = echo
    await serve()
    forum = group(is_forum=True)
    telegram.write(chat=forum, **mention("in General"))
    await telegram.replies(1, forum["id"])
    telegram.write(chat=forum, message_thread_id=7, is_topic_message=True, **mention("in a topic"))
    await telegram.replies(2, forum["id"])
    assert [message.get("message_thread_id") for message in telegram.sent] == [None, 7]
    assert "in General" not in model.calls[1].text
