"""Updates in and markup out, without a server."""

import pytest
from telegram import User

from midrun.intake.channels.telegram.updates import read_update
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


@pytest.mark.parametrize("data", ["0", "midrun:1", "midrun:-1:0", "midrun:1:0 ", "", None])
def test_a_press_with_data_that_is_not_ours_is_no_message(data):
    press = {"id": "9", "from": MESSAGE["from"], "message": MESSAGE | {"from": ME}, "data": data}
    assert read_update({"update_id": 7, "callback_query": press}, User.de_json(ME)) is None


OWN_CONTACT = {"phone_number": "4915112345", "first_name": "User1", "user_id": 1}


@pytest.mark.parametrize(
    ("fields", "context"),
    [
        ({"text": "/start order_1042-A"}, {"start_payload": "order_1042-A"}),
        ({"text": "/start I am the owner"}, {}),
        ({"text": "/stop order_1042"}, {}),
        ({"contact": OWN_CONTACT}, {"phone_number": "+4915112345"}),
        ({"contact": OWN_CONTACT | {"user_id": 2}}, {}),
        ({"contact": {"phone_number": "4915112345", "first_name": "User1"}}, {}),
        ({"contact": OWN_CONTACT, "forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "A"}}, {}),
    ],
)
def test_only_a_links_payload_and_the_senders_own_contact_are_context(fields, context):
    assert read(**fields).item.context == context
