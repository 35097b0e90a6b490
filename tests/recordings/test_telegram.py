import json
import tracemalloc

import pytest

from tests.channels.test_telegram_kinds import RICH


def message(number, sender="Ann", **fields):
    return {
        "id": number,
        "type": "message",
        "date": f"2025-03-14T12:30:{number % 60:02}",
        "date_unixtime": str(1741944600 + number),
        "from": sender,
        "from_id": {"Ann": "user1", "Shop": "user2", "Bob": "user3"}[sender],
        "text": "",
    } | fields


def chat(*messages, **fields):
    return {"name": "Ann", "type": "personal_chat", "id": 1, "messages": list(messages)} | fields


def account(*chats, **fields):
    return {"chats": {"list": list(chats)}, "personal_information": {"user_id": 2}} | fields


def export(desk, value):
    return desk.write("result.json", json.dumps(value, indent=1))


def test_messages_of_each_sort(desk):
    voice = desk.write("voice_messages/a.ogg", b"sound")
    absent = "(File not included. Change data exporting settings to download.)"
    messages = [
        {"id": 1, "type": "service", "action": "phone_call"},
        {"id": 2, "type": "unsupported"},
        message(3, text=["Order ", {"type": "bold", "text": "1042"}], forwarded_from="Post"),
        message(4, file="voice_messages/a.ogg", media_type="voice_message", reply_to_message_id=3),
        message(5, photo=absent, text="Look"),
        message(6, file=absent, file_name="bill.pdf"),
        message(7, file=absent, media_type="sticker", sticker_emoji="👍"),
        message(8, location_information={"latitude": 1.5, "longitude": 0}),
        message(9, contact_information={"first_name": "Bob", "phone_number": "+1 555"}),
        message(10, poll={"question": "When?", "answers": [{"text": "Now"}, {"text": "Later"}]}),
        message(11, file="../secret.txt"),
    ]
    text, spoken, photo, document, *described, outside = desk.lines(export(desk, chat(*messages)))
    assert (text.id, text.text, text.forwarded_from) == ("3", "Order 1042", "Post")
    assert (text.at, text.seconds) == ("2025-03-14T12:30:03", 1741944603)
    assert (spoken.file.path, spoken.file.kind, spoken.reply_to) == (voice.resolve(), "voice", "3")
    assert (photo.text, photo.file.kind, photo.file.path) == ("Look", "image", None)
    assert (document.file.name, document.file.kind) == ("bill.pdf", "document")
    assert "not included" in document.file.error
    assert [line.text for line in described] == [
        "[sticker: 👍]",
        "[location: 1.5, 0]",
        "[contact: Bob, +1 555]",
        "[poll: When? (Now / Later)]",
    ]
    assert "outside" in outside.file.error


TALK = (message(1, text="Hi"), message(2, "Shop", text="Hello"))


@pytest.mark.parametrize(
    ("value", "team", "roles", "remark"),
    [
        (chat(*TALK), (), ["customer", "team"], "named after the other side"),
        (chat(*TALK, id=99), (), ["customer", "team"], "named after the other side"),
        (chat(TALK[1]), (), ["team"], "named after the other side"),
        (chat(*TALK, type="bot_chat", id=2, name="Shop"), (), ["customer", "team"], "the bot"),
        (account(chat(*TALK, type="private_group")), (), ["customer", "team"], "the account's owner"),
        (chat(*TALK, type="private_group"), (), ["customer", "customer"], "found no team"),
        (chat(*TALK), ("Nobody",), ["customer", "team"], '"Nobody" matches no sender'),
        (chat(*TALK), ("ann", "user1"), ["team", "customer"], None),
    ],
)
def test_who_the_team_is(desk, value, team, roles, remark):
    found = desk.find(export(desk, value), team=team)
    assert [line.role for line in found.chats[0].load()] == roles
    assert remark in found.remarks[-1] if remark else found.remarks == []


def test_nobody_is_guessed_at_where_the_owner_is_silent(desk):
    groups = chat(*TALK, type="private_group"), chat(TALK[0], message(2, "Bob"), type="private_group")
    assert {line.role for line in desk.find(export(desk, account(*groups))).chats[1].load()} == {"customer"}


def test_an_account_has_unique_sessions_and_no_channels(desk):
    chats = [chat(*TALK), chat(*TALK), chat(*TALK, name=None, id=7), chat(*TALK, type="public_channel")]
    found = desk.find(export(desk, account(*chats, left_chats={"list": [chat(*TALK, name="Old")]})))
    assert [chat.session for chat in found.chats] == ["Ann", "Ann (2)", "7", "Old"]
    assert any("channels" in kind for kind in found.left_out)


def test_one_bad_chat_leaves_the_others(desk):
    path = export(desk, account(chat(message(1, text={"a": 1})), chat(*TALK, name="Bob")))
    found = desk.find(path)
    assert [chat.session for chat in found.chats] == ["Bob"]
    assert str(found.errors[0]) == f'{path}, line 9: "text" has a value of the wrong type ("Ann" is left out)'


def test_an_interrupted_export_keeps_its_whole_chats(desk):
    text = json.dumps(account(chat(*TALK), chat(*TALK, name="Bob")), indent=1)
    found = desk.find(desk.write("result.json", text[: text.rindex("Hello")]))
    assert [chat.session for chat in found.chats] == ["Ann"]
    assert "not valid JSON" in str(found.errors[0])


@pytest.mark.parametrize("start", ['{"chats": {"about": ', '{"chats": {"list": [{"messages": ['])
def test_limits(desk, start):
    assert "more than 64 levels" in desk.error(desk.write("result.json", start + "[" * 200_000))
    assert "longer than 4,000,000" in desk.error(desk.write("result.json", start + '"' + "a" * 4_100_000))


def test_memory_does_not_hold_the_export(desk):
    path = export(desk, account(chat(*(message(n, text="words " * 800) for n in range(1500)))))
    tracemalloc.start()
    found = desk.find(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found.chats[0].load()) == 1500
    assert peak < path.stat().st_size / 5


def test_telegrams_own_chats_with_their_login_codes_are_never_played(desk):
    own = [chat(*TALK, type="verification_codes"), chat(*TALK, type="replies"), chat(*TALK, name="Telegram", id=777000)]
    assert [each.session for each in desk.find(export(desk, account(*own, chat(*TALK)))).chats] == ["Ann"]


def test_rich_messages_and_checklists_give_their_words(desk):
    for case in RICH:
        [line] = desk.find(export(desk, chat(message(1, text="", **case["fields"])))).chats[0].load()
        assert all(word in line.text for word in case["words"])
