"""Published payloads of WhatsApp and Slack, and damaged ones: each is taken, or skipped for a reason."""

import json
import random

import pytest

from midrun.intake.channel import ChatMoved, Incoming, Undelivered
from midrun.intake.channels.slack.directory import Directory
from midrun.intake.channels.slack.events import EventReader, conversation_of
from midrun.intake.channels.whatsapp.updates import read_updates
from midrun.intake.payloads import Skipped
from midrun.memory.table import dump
from tests.fakes.server import SHARED
from tests.fakes.slack import ME, FakeSlack
from tests.fakes.whatsapp import NUMBER, FakeWhatsApp

FOLDER = SHARED / "data/channels"
NO_PERSON, NO_BUTTON = "skipped: no person wrote it", "skipped: it is no button of ours"
NO_CHANGE = "skipped: the status changes nothing"

EXPECTED = {
    "button_message": "quoting: Unsubscribe",
    "contact_sharing_message": ": [A contact: Lucía Gómez, +1 (983) 555-2319]",
    "group_create_message": "skipped: the field group_lifecycle_update",
    "group_remove_participants": "skipped: the field group_participants_update",
    "group_settings_update": "skipped: the field group_settings_update",
    "location_message": ": [A location: Philz Coffee, 101 Forest Ave",
    "order_message": ": [An order: 2 × di9ozbzfi4 at 30 USD; 1 ×",
    "reaction_message": "aside quoting: [A reaction: 👍]",
    "system_message": "moved: 16505551234 12195555358",
    "text_message_with_context_product_inquiry": ": [About the product di9ozbzfi4]\nIs this still",
    "unsupported_message": ": [A message that WhatsApp did not pass on: unsupported; Message type",
    "callback_button__button": "quoting: title",
    "callback_button__quick_reply_without_context": ": title",
    "callback_selection__callback": "quoting: title",
    "callback_selection__description": "quoting: title, description",
    "deleted_message__revoke": "edit deleted: [This message was deleted]",
    "edited_message__image": "edit image: Updated image caption",
    "message__animated_sticker": ": [A sticker]",
    "message__audio": "forwarded voice: ",
    "message__chosen_location": "forwarded: [A location: Facebook HQ",
    "message__contacts": ": [A contact: Chandler Bing, +1 555-555-5555]\n[A contact: Monica",
    "message__document": "forwarded file: caption",
    "message__forwarded_many_times": "forwarded: text forwarded many times",
    "message__interactive_message_with_err": "quoting: [A message that WhatsApp did not pass on: interactive]",
    "message__media_with_url": "image: ",
    "message__order": ": [An order: 3 × HAMBURGER at 30 ILS",
    "message__reaction": "aside quoting: [A reaction: 😮]",
    "message__static_sticker": ": [A sticker]",
    "message__text": ": Body Text",
    "message__unreaction_empty": "aside quoting: [A reaction was taken back]",
    "message__unsupported_with_type": ": [A message that WhatsApp did not pass on: pool; ",
    "message__voice": "voice: ",
    "message_status__delivered": "Settled",
    "message_status__failed": "Undelivered",
    "message_status__group": NO_CHANGE,
    "message_status__played": "Settled",
    "message_status__sent": NO_CHANGE,
    "outgoing_message__delete": "team edit deleted: ",
    "outgoing_message__edit": "team edit: Text was edited",
    "outgoing_message__text": "team: Test message",
    "bsuid_rotation_user_id_update": "moved: US.13491208655302741918 US.24817305912873645029",
    "dm_whatsapp__first_message": ": What is Vercel?",
    "dm_whatsapp__second_message": ": Tell me more",
    "dm_whatsapp__status_update": NO_CHANGE,
    "reaction": "aside quoting: [A reaction: 👍]",
    "status_update_message_delivered": "Settled",
    "system_message_user_changed_number": "moved: 15551234567 US.24817305912873645029",
    "system_message_user_changed_user_id": "moved: US.13491208655302741918 US.24817305912873645029",
    "block_actions__body": NO_BUTTON,
    "message_bot__bot_message_event_payload": NO_PERSON,
    "message_bot__classic_bot_message_event_payload": NO_PERSON,
    "message_bot__user_message_event_payload": "skipped: it is talk in a channel",
    "message_changed__event_payload": "skipped: it is talk in a channel",
    "message_deleted__event_payload": "skipped: it is talk in a channel",
    "actions_reactions_slack__action": NO_BUTTON,
    "actions_reactions_slack__mention": ": Test",
    "actions_reactions_slack__radio_buttons_action": NO_BUTTON,
    "actions_reactions_slack__reaction": "skipped: reaction_added is no message",
    "channel_mention_slack__mention": ": Can you see the name of this channel: #C00FAKECHAN2?",
    "channel_slack__channel_post_action": NO_BUTTON,
    "dm_slack__dm_request": "follow-up: DM me",
    "dm_slack_direct__direct_dm": ": hello hello",
    "log_01_message": ": 1",
    "log_02_app_mention": ": 1",
    "log_04_message": "follow-up: 2",
    "log_05_message_bot": NO_PERSON,
    "log_06_message_changed_bot": NO_PERSON,
    "log_07_message_changed_bot": NO_PERSON,
    "log_08_app_context_changed": "skipped: app_context_changed is no message",
    "log_10_app_home_opened": "skipped: app_home_opened is no message",
    "log_11_message": NO_PERSON,
    "slack__follow_up": "follow-up: Hi",
    "slack__mention": ": Hey",
}


class NoNames(Directory):
    async def learn(self, ids):
        pass


async def read_slack(payload, me=ME):
    found = await EventReader(me, NoNames(None)).read(payload)
    return [found] if isinstance(found, Skipped) else found


def summary(found):
    match found:
        case Skipped(why):
            return f"skipped: {why}"
        case ChatMoved(old, new):
            return f"moved: {old} {new}"
        case Incoming(_, item, is_follow_up):
            marks = {"team": item.role == "team", "follow-up": is_follow_up, "edit": item.edits, "aside": item.aside}
            marks |= {"deleted": item.deleted, "quoting": item.reply_to, "forwarded": item.forwarded_from}
            words = [name for name in marks if marks[name]] + ([item.file.kind] if item.file else [])
            return f"{' '.join(words)}: {item.text}"
    return type(found).__name__


@pytest.mark.skipif(not FOLDER.exists(), reason="the published payloads are not at hand")
async def test_every_published_payload_is_taken_or_knowingly_skipped():
    paths = [path for path in FOLDER.glob("*/*/*.json") if "api-" not in path.parent.name + path.name]
    assert sorted(path.stem for path in paths) == sorted(EXPECTED)
    for path in paths:
        body = json.loads(path.read_bytes())
        if "entry" in body:
            *_, found = read_updates(body, body["entry"][0]["changes"][0]["value"]["metadata"]["phone_number_id"])
        else:
            [found] = await read_slack(body, "U00FAKEBOT01")
        assert summary(found).startswith(EXPECTED[path.stem]), path.name


def damaged(value, draw):
    if draw.random() < 0.04:
        return draw.choice([None, 7, 1e999, "", "x", [], [None], {}, {"id": {}}, True])
    if isinstance(value, dict):
        return {key: damaged(each, draw) for key, each in value.items() if draw.random() > 0.03}
    return [damaged(each, draw) for each in value] if isinstance(value, list | tuple) else value


async def test_damage_to_one_payload_raises_nothing_and_costs_no_other_message():
    whatsapp, slack, draw = FakeWhatsApp(), FakeSlack(), random.Random(1)
    slack.url = "http://127.0.0.1"
    kinds = [{"text": "Hi"}, {"image": whatsapp.file(b"", caption="A")}, {"contacts": [{"phones": [{"phone": "1"}]}]}]
    failure = {"id": "a", "status": "failed", "biz_opaque_callback_data": "midrun:3", "errors": [{"code": 1}]}
    event = slack.message(1, "Hi <@U2>", files=[slack.file(b"")], attachments=[{"is_share": True, "text": "A"}])
    for _ in range(1500):
        body = whatsapp.batch(whatsapp.message(2, **draw.choice(kinds)), statuses=[failure])
        body["entry"] = [damaged(body["entry"][0], draw), *whatsapp.batch(whatsapp.message(1, "Whole"))["entry"]]
        found = read_updates(body, NUMBER)
        assert ": Whole" in map(summary, found)
        payload = {
            "event": damaged(draw.choice([event, slack.edit(event, str(draw.random())), slack.delete(event)]), draw)
        }
        assert isinstance(conversation_of(payload), str)
        for each in [*found, *await read_slack(payload)]:
            if isinstance(each, Incoming):
                assert isinstance(each.origin.chat, str) and json.loads(dump(each.item))["id"] == each.item.id
            elif isinstance(each, Undelivered):
                assert isinstance(each.reply, int | str)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (f"<@{ME}>: is 1 &lt; 2 &amp;&amp; &amp;lt;?", "is 1 < 2 && &lt;?"),
        (
            "See <https://a.example/x?a=1&amp;b=2|this> or <http://b.example|b.example>",
            "See this (https://a.example/x?a=1&b=2) or b.example",
        ),
        ("<mailto:a@b.example|a@b.example> <#C1|sales> <!here> <!subteam^S1|@ops>", "a@b.example #sales @here @ops"),
        (f"<@{ME}>", f"@{ME}"),
    ],
)
async def test_slacks_escapes_are_undone(written, read):
    [found] = await read_slack({"event": FakeSlack().message(1, written)})
    assert found.item.text == read


async def test_an_audio_clip_is_a_voice_note_whatever_its_label_and_a_shared_message_names_its_author():
    clip = {"id": "F1", "subtype": "slack_audio", "mimetype": "application/octet-stream"}
    shared = {"is_share": True, "author_name": "Support", "text": "It broke", "files": [{"id": "F2"}]}
    found = await read_slack({"event": FakeSlack().message(1, "See", files=[clip], attachments=[shared])})
    assert [*map(summary, found)] == ["voice: See\n[Shared, from Support] It broke", "file: "]
    assert found[0].item.album == found[1].item.album is not None
