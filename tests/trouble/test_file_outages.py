"""A good file is read in the end, whatever was down and however long the queue."""

import asyncio
import resource
import threading
from dataclasses import replace

import pytest
from aiohttp import web

from midrun.intake import file_reader
from midrun.media.documents import read_document
from midrun.media.speech.hosted import HostedEngine
from midrun.memory import outbox
from midrun.memory.values import Sender
from tests.fakes.model import echo
from tests.fakes.speech import HEARD, FakeSpeech
from tests.fakes.telegram import Refusal
from tests.processes import MEDIA
from tests.rig import KEY

NOTE = (MEDIA / "returns.ogg").read_bytes()


@pytest.mark.both_databases
async def test_a_note_outlasts_failing_downloads_and_then_a_failing_speech_service(serve, telegram, model):
    async def refuse_twice(_):
        if len(telegram.downloads) <= 2:
            raise Refusal(502, "Bad Gateway")

    async def fail_once(_):
        return web.Response(status=503) if speech.requests == 1 else None

    model.script, telegram.before["download"] = echo, refuse_twice
    async with FakeSpeech() as speech:
        speech.trouble = fail_once
        await serve(speech={"base_url": speech.url})
        telegram.write(voice=telegram.file(NOTE, duration=3))
        await telegram.until(lambda: any(HEARD in text for text in telegram.texts()))
    assert len(telegram.downloads) == 3


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
async def test_a_file_that_finds_no_room_on_the_disk_is_read_later(serve, telegram, model):
    model.script = lambda call: call.answer(call.last[:40])
    server = await serve()
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (3_000_000, resource.RLIM_INFINITY))
    telegram.write(document=telegram.file(b"A long log. " * 300_000))
    await server.printed("dependency down.*disk")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert "A long log." in (await telegram.replies(1))[0]


async def test_the_clock_of_a_note_starts_with_its_work(rig, model, tmp_path, monkeypatch):
    monkeypatch.setattr(HostedEngine, "parallel", 1)
    model.check_spec, model.script = False, echo
    keys = [replace(KEY, key=str(number)) for number in range(24)]
    async with FakeSpeech() as speech:
        speech.trouble = lambda _: asyncio.sleep(0.4)  # Two at a time, so that the last waits for over 4 s.
        await rig.start(top={"normalize_timeout": 3, "speech": {"base_url": speech.url}})
        for key in keys:
            (path := tmp_path / key.key).write_bytes(NOTE + key.key.encode())
            await rig.send_file(path, key=key, sender=Sender(key.key))
        assert [HEARD in (await rig.replies(key))[0] for key in keys] == [True] * 24


async def test_one_senders_slow_documents_leave_threads_for_anothers_photo_and_document(
    rig, model, tmp_path, monkeypatch
):
    def slow(path):
        if b"slow" in path.read_bytes():
            may_end.wait(60)
        return read_document(path)

    may_end, model.script = threading.Event(), echo
    monkeypatch.setattr(file_reader, "read_document", slow)
    await rig.start()
    try:
        for number in range(6):
            (path := tmp_path / f"{number}.txt").write_text(f"slow {number}")
            await rig.send_file(path)
        (path := tmp_path / "quick.txt").write_text("quick")
        for file in (MEDIA / "order-1042.png", path):
            await rig.send_file(file, key=(key := replace(KEY, key=file.name)), sender=Sender("2"))
            assert "could not be read" not in (await rig.replies(key))[0]
        assert await rig.db.read(outbox.last_of_session, 1) is None
    finally:
        may_end.set()
