"""Rule 10: edits are corrections."""

import pytest

from tests.processes import MEDIA

pytestmark = pytest.mark.both_databases


async def test_an_unread_message_is_replaced(rig, model):
    await rig.start()
    hear = await rig.send_voice()
    await rig.send("for two", id="a")
    await rig.send("for six", edits="a")
    hear("A table")
    assert (await model.next_call()).last.endswith("A table\n\nCustomer: for six")


async def test_an_edit_of_the_last_turn_arrives_again(rig, model):
    await rig.start()
    await rig.turn("for two")
    await rig.send("for six", id="second", edits="1")
    call = await model.next_call()
    assert call.last == '[Edit: this replaces the earlier message that said "for two"]\nCustomer: for six'
    await rig.send("for eight", edits="second")
    assert (await model.next_call()).last.endswith('that said "for six"]\nCustomer: for eight')


async def test_an_older_edit_only_amends_history(rig):
    await rig.start()
    await rig.turn("for two")
    await rig.turn("at seven")
    await rig.send("for six", edits="1")
    assert len(await rig.runs()) == 2
    assert await rig.heard() == ["for six", "at seven"]


async def test_a_moving_location_only_amends_history(rig):
    await rig.start()
    await rig.turn("[A live location: 1, 1]")
    await rig.send("[A live location: 2, 2]", edits="1", amends_only=True)
    assert len(await rig.runs()) == 1
    assert await rig.heard() == ["[A live location: 2, 2]"]


async def test_an_unchanged_edit_is_ignored(rig, model):
    await rig.start()
    await rig.send("for two", id="a")
    call = await model.next_call()
    await rig.send("for two", edits="a")
    call.answer("Booked")
    assert await rig.replies() == ["Booked"]
    assert len(model.calls) == 1


async def test_an_edited_caption_keeps_its_file(rig, model):
    await rig.start()
    hear = await rig.send_voice()
    await rig.send_file(MEDIA / "order-1042.png", "old", id="photo")
    await rig.send("new", edits="photo")
    hear("Look")
    call = await model.next_call()
    assert call.last.count("Customer: new\n[Image]\n") == 1
    assert len(call.images) == 1
