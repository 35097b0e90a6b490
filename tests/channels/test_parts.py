"""Replies on a channel that can do less, or more."""

import asyncio
import io
from dataclasses import replace
from functools import partial

import PIL.Image
import pytest

from midrun.agent.session import handoff
from midrun.common.breaker import Breaker
from midrun.intake.channel import Capabilities, Channel
from midrun.intake.delivery import Delivery
from midrun.memory import outbox
from midrun.memory.values import Attachment
from tests.console.helpers import act
from tests.fakes.model import echo
from tests.processes import MEDIA

PICTURE = (MEDIA / "order-1042.png").read_bytes()
ABLE = Capabilities(pushes=True, buttons=2, button_chars=5, picture_types=frozenset({"image/png"}))


class Recorder(Channel):
    def __init__(self, capabilities):
        super().__init__("rig", "default")
        self.capabilities = capabilities
        self.sent = []

    def parts(self, outgoing):
        files = [(file.name, file.is_picture) for file in outgoing.files]
        return [partial(self._send, part) for part in [(outgoing.reply.body.text, outgoing.reply.body.buttons), *files]]

    async def _send(self, part):
        self.sent.append(part)
        return f"part-{len(self.sent)}"


async def deliver(rig, capabilities):
    await rig.start()
    session_id = (await rig.send("Hello")).session_id
    files = [
        Attachment(await rig.store.files.add_bytes(data), name=name) for name, data in [("a", PICTURE), ("b", b"x")]
    ]
    await rig.db.write(handoff.reply, session_id, outbox.Body("Which?", files=(*files,), buttons=("Green", "Black")))
    delivering = asyncio.create_task(Delivery(rig.store, channel := Recorder(capabilities), Breaker("rig")).run())
    reply = await rig.wait(lambda tx, _: outbox.table.first(tx, "state IN ('sent', 'failed')"))
    delivering.cancel()
    await asyncio.wait([delivering])
    return channel.sent, reply


@pytest.mark.both_databases
async def test_every_part_finds_its_reply_until_the_session_is_erased(rig):
    sent, reply = await deliver(rig, ABLE)
    assert sent == [("Which?", ("Green", "Black")), ("a", True), ("b", False)]
    assert [await rig.db.read(outbox.by_part, "default/live/rig", f"part-{n}") for n in (1, 2, 3)] == [reply] * 3
    assert await rig.db.read(outbox.by_part, "another/live/rig", "part-1") is None
    await rig.store.erase([reply.session_id])
    assert await rig.db.read(lambda tx: tx.execute("SELECT * FROM sent_parts")) == []


@pytest.mark.parametrize(
    "less", [{"buttons": 1, "picture_bytes": 9}, {"button_chars": 4, "picture_types": frozenset()}]
)
async def test_buttons_become_a_numbered_list_and_a_picture_a_file(rig, less):
    sent, _ = await deliver(rig, replace(ABLE, **less))
    assert sent == [("Which?\n\n1. Green\n2. Black", ()), ("a", False), ("b", False)]


async def test_a_file_past_the_channels_limit_fails_the_reply_before_any_of_it_is_sent(rig):
    sent, reply = await deliver(rig, replace(ABLE, file_bytes=9))
    assert (sent, reply.state, "larger than" in reply.error) == ([], "failed", True)


async def test_telegram_gets_a_picture_as_a_photo_unless_it_refuses_its_shape(serve, telegram, model):
    model.script = echo
    PIL.Image.new("RGB", (10, 900)).save(strip := io.BytesIO(), "PNG")
    server = await serve()
    telegram.write(text="Hello")
    await telegram.replies(1)
    for data in (PICTURE, strip.getvalue()):
        await act(server, "replies", "1", files={"file": ("no-suffix", data)})
    await telegram.replies(3)
    assert ("photo" in telegram.sent[1], "document" in telegram.sent[2]) == (True, True)
