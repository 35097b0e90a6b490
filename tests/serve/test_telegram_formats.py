"""Updates in and markup out, without a server."""

import random

import pytest
from telegram import User

from midrun.intake.channel import Incoming
from midrun.intake.channels.telegram.updates import read_update
from midrun.intake.session_keys import BadKey, KeyTemplate, Origin
from midrun.memory.table import dump, load
from midrun.memory.values import Item, Sender
from tests.fakes.telegram import ME, group, mention

FILE = {"file_id": "f", "file_unique_id": "u"}
SIZED = {**FILE, "width": 9, "height": 9, "duration": 1}
PLACE = {"latitude": 1.5, "longitude": 2.5}
MESSAGE = {"message_id": 5, "date": 9, "chat": {"id": 1, "type": "private"}, "from": {**ME, "id": 1, "is_bot": False}}

KINDS = [
    ({"voice": SIZED, "caption": "Listen"}, "Listen", "voice"),
    ({"audio": SIZED}, "", "voice"),
    ({"video_note": {**SIZED, "length": 9}}, "", "voice"),
    ({"document": FILE}, "", "file"),
    ({"animation": SIZED, "document": FILE}, "", "voice"),
    (
        {"sticker": {**SIZED, "type": "regular", "is_animated": True, "is_video": False, "emoji": "🫖"}},
        "[A sticker 🫖]",
        None,
    ),
    ({"location": PLACE}, "[A location: 1.5, 2.5]", None),
    (
        {"location": PLACE, "venue": {"location": PLACE, "title": "Shop", "address": "Main St"}},
        "[A location: Shop, Main St, 1.5, 2.5]",
        None,
    ),
    ({"contact": {"first_name": "Courier", "phone_number": "+100"}}, "[A contact: Courier, +100]", None),
    ({"dice": {"emoji": "🎲", "value": 4}}, "[A throw of 🎲: 4]", None),
    ({"hologram": {}}, "[A message of another kind: hologram]", None),
    (
        {"text": "here", "entities": [{"type": "text_link", "offset": 0, "length": 4, "url": "https://a.example"}]},
        "here\n[Link: https://a.example]",
        None,
    ),
]


def read(kind="message", **fields):
    return read_update({"update_id": 7, kind: MESSAGE | fields}, User.de_json(ME))


@pytest.mark.parametrize(("fields", "text", "file"), KINDS)
def test_every_kind_of_message_says_something(fields, text, file):
    item = read(**fields).item
    assert (item.text, item.file and item.file.kind, item.addressed, item.id) == (text, file, True, "700100:7")


def test_the_largest_photo_is_chosen_by_area():
    sizes = [{**SIZED, "file_id": str(side), "width": side} for side in (90, 1280, 320)]
    assert read(photo=sizes).item.file.source == "1280"


def test_a_selected_excerpt_is_the_quote():
    replied = MESSAGE | {"message_id": 4, "text": "A long text"}
    assert read(text="This", reply_to_message=replied, quote={"text": "long", "position": 2}).item.quote == "long"


def test_only_our_own_commands_and_mentions_count():
    assert read(text="/STOP now").item.command == "stop"
    assert read(text="/stop@other_bot", chat=group()).item.command is None
    assert (
        read(text="/stop", forward_origin={"type": "hidden_user", "date": 1, "sender_user_name": "x"}).item.command
        is None
    )
    assert read(chat=group(), photo=[SIZED], **mention("look", "caption")).item.addressed
    assert not read(chat=group(), text="Hello all").item.addressed
    assert not read(pinned_message=MESSAGE).item.addressed


def test_a_reply_thread_is_no_topic_and_a_live_location_only_amends():
    assert read(text="x", chat=group(), message_thread_id=3).origin.topic == ""
    assert read("edited_message", location=PLACE | {"live_period": 60}, edit_date=10).item.amends_only


def test_a_press_counts_only_for_a_button_that_the_message_has():
    asked = MESSAGE | {"from": ME, "text": "Cancel?"}
    asked["reply_markup"] = {"inline_keyboard": [[{"text": "/stop", "callback_data": "0"}]]}
    press = {"id": "9", "from": MESSAGE["from"], "message": asked}
    item = read_update({"update_id": 7, "callback_query": press | {"data": "0"}}, User.de_json(ME)).item
    assert (item.text, item.command, item.reply_to, item.sender.id) == ("/stop", None, "1:5", "1")
    assert read_update({"update_id": 7, "callback_query": press | {"data": "1"}}, User.de_json(ME)) is None


def test_mutated_updates_give_an_item_or_nothing():
    draw, junk = random.Random(1), [None, 0, -1, 1e400, "", "\ud800", [], [[]], {}, {"id": None}, True, 10**30]
    for _ in range(1500):
        fields = dict(draw.choice(KINDS)[0])
        for name in draw.sample([*MESSAGE, *fields, "text", "quote", "media_group_id", "reply_to_message"], 2):
            holder = (MESSAGE | fields).get(name)
            inner = isinstance(holder, dict) and holder and draw.random() < 0.5
            fields[name] = holder | {draw.choice([*holder]): draw.choice(junk)} if inner else draw.choice(junk)
        if isinstance(incoming := read(**fields), Incoming):
            assert load(Item, dump(incoming.item)) == incoming.item


def test_a_groups_key_always_begins_with_its_chat():
    by_sender = KeyTemplate("{{ sender.id }}")
    assert by_sender.render("telegram", Origin("1", Sender("1"))) == "1"
    assert by_sender.render("telegram", Origin("-5", Sender("1"), is_group=True)) == "-5:1"


@pytest.mark.parametrize("template", ["user-{{ sender.id }}", "{{ chat.topic }}", "{{ chat.__class__.__mro__ }}", "{{"])
def test_a_key_that_would_be_shared_or_unsafe_is_an_error(template):
    with pytest.raises(BadKey):
        KeyTemplate(template).render("http", Origin("chat", Sender()))
