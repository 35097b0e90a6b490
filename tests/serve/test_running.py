"""Starting, stopping and killing the server."""

import asyncio
import resource
import signal
import socket

import pytest

from tests.fakes.model import echo
from tests.fakes.server import Server
from tests.processes import MEDIA, midrun, write_config
from tests.serve.helpers import stored

CANCELLING = """
import os, signal, midrun

@midrun.tool
def cancel_order(order: str, crash: bool = False):
    with open("cancelled", "a") as record:
        record.write(order + "\\n")
    if crash:
        os.kill(os.getpid(), signal.SIGKILL)
"""


async def test_sigterm_stops_cleanly_and_the_run_goes_on_afterwards(serve, telegram, model):
    server = await serve()
    polling = asyncio.create_task(server.http.get("/v1/sessions/a/replies", params={"wait": 200}))
    telegram.write(text="Hello")
    await model.next_call()
    server.process.terminate()
    assert (await polling).json() == {"replies": []}
    assert await server.process.wait() == 0
    await server.kill()
    assert '"level": "error"' not in server.output
    await server.start()
    (await model.next_call()).answer("Back")
    assert await telegram.replies(1) == ["Back"]


async def test_a_second_server_and_a_taken_port_are_one_line_each(serve, tmp_path):
    await serve()
    (other := tmp_path / "other").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        write_config(other, http={"port": taken.getsockname()[1]})
        results = [await midrun(tmp_path, "serve"), await midrun(other, "serve")]
    for result, cause in zip(results, ["already running", "Address already in use"], strict=True):
        assert (result.status, result.err.count("\n"), cause in result.err) == (2, 1, True), result.err


async def test_a_bot_with_a_wrong_token_stops_neither_another_bot_nor_the_console(serve, telegram, model):
    model.script = echo
    server = await serve(agents={"default": {}, "sales": {"telegram": {"token": "1:wrong-token"}}})
    await server.printed("check telegram.token")
    telegram.write(text="Hello")
    assert await telegram.replies(1) == ["You said: User1: Hello"]
    assert (await server.http.get("/")).status_code == 200
    assert "wrong-token" not in server.output


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
async def test_a_full_disk_refuses_messages_and_the_server_recovers(serve, telegram, model):
    model.script = echo
    server = await serve()
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    telegram.write(text="Keep me")
    upload = {"data": {"session": "a"}, "files": {"file": bytes(5000)}}
    for body in ({"json": {"session": "a", "text": "hi"}}, upload):
        assert (await server.http.post("/v1/messages", **body)).status_code == 503
    await telegram.until(lambda: sum(method == "getUpdates" for method, _ in telegram.requests) > 1)
    assert len(telegram.unconfirmed) == 1
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert await telegram.replies(1) == ["You said: User1: Keep me"]


class StalledHub(Server):
    asked = False

    async def handle(self, request):
        self.asked = True
        self.notify()
        await asyncio.Event().wait()


async def test_text_is_answered_while_the_speech_model_is_still_loading(serve, model, monkeypatch, tmp_path):
    model.script = echo
    async with StalledHub() as hub:
        for name, value in {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / "hf", "XDG_CACHE_HOME": tmp_path}.items():
            monkeypatch.setenv(name, str(value))
        server = await serve(speech={"preload": True})
        await server.send(session="speaker", file=MEDIA / "correction.ogg")
        await hub.until(lambda: hub.asked)
        await server.send("Hello")
        assert await server.replies() == ["You said: Hello"]
        assert await asyncio.wait_for(server.kill(signal.SIGTERM), 20) == 0


async def test_a_spoken_objection_still_being_transcribed_keeps_the_tool_from_running(serve, model, tmp_path):
    (tmp_path / "tools.py").write_text(CANCELLING)
    server = await serve(agents={"default": {"tools": ["tools.py"]}})
    await server.send("Cancel order 1057")
    call = await model.next_call()
    await server.send(file=MEDIA / "dont-cancel.ogg")
    call.call_tools(("cancel_order", {"order": "1057"}))
    await model.until(lambda: len(model.calls) > 1, 300)
    assert "don't cancel" in model.calls[-1].last.lower()
    assert model.calls[-1].results[0].startswith("Not run")
    assert not (tmp_path / "cancelled").exists()


async def test_a_kill_inside_a_tool_does_not_run_it_twice(serve, model, tmp_path):
    (tmp_path / "tools.py").write_text(CANCELLING)
    cancel = ("cancel_order", {"order": "1057", "crash": True})
    model.script = lambda call: call.answer(call.results[0]) if len(call.results) > 1 else call.call_tools(cancel)
    server = await serve(agents={"default": {"tools": ["tools.py"]}})
    await server.send("Cancel order 1057")
    assert await server.process.wait() == -signal.SIGKILL
    await server.kill()
    await server.start()
    assert (await server.replies())[0].startswith("The outcome is unknown")
    assert (tmp_path / "cancelled").read_text() == "1057\n"
    assert "cancel_order" in stored(tmp_path, "SELECT flag FROM sessions")[0][0]


@pytest.mark.both_databases
async def test_idle_sessions_expire(serve, model, tmp_path):
    model.script = lambda call: call.answer(call.text)
    server = await serve(retention_days=1 / 86400)
    await server.send("Forget me")
    await server.replies()
    await server.printed("sessions expired")
    await server.send("Who am I?")
    response = await server.http.get("/v1/sessions/chat/replies", params={"after": 1, "wait": 30})
    assert response.json()["replies"] == [{"id": 2, "text": "Who am I?"}]
