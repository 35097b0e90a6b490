import asyncio
import hashlib
import hmac
import json

import httpx
import pytest
from aiohttp import web

from tests.fakes.model import echo
from tests.fakes.server import Server
from tests.processes import MEDIA


@pytest.mark.both_databases
async def test_a_burst_gets_receipts_and_one_reply(serve, model):
    server = await serve()
    assert await server.send("Where is it?", "shop/42", id="a", **{"from": "Customer"}) == {
        "delivered": False,
        "queued": 0,
    }
    await model.next_call()
    polling = asyncio.create_task(server.replies(1, "shop/42"))
    assert await server.send("This one", "shop/42", MEDIA / "order-1042.png", id="b") == {
        "delivered": True,
        "queued": 1,
    }
    call = await model.next_call()
    await server.send("A retry", "shop/42", id="b")
    assert len(call.images) == 1
    call.answer("Shipped")
    assert await polling == ["Shipped"]
    await server.send("When?", "shop/42", reply_to=1)
    call = await model.next_call()
    assert call.last == '[In reply to: "Shipped"]\nWhen?'
    call.answer("Friday")
    response = await server.http.get("/v1/sessions/shop/42/replies", params={"after": 1, "wait": 30})
    assert response.json() == {"replies": [{"id": 2, "text": "Friday"}]}
    assert (await server.http.get("/v1/sessions/shop/42/replies", params={"mode": "test"})).json() == {"replies": []}
    await server.printed("(?s)run ended.*run ended")
    metrics = (await server.http.get("/metrics")).text
    assert 'midrun_messages_total{channel="http",delivered="true"} 1.0' in metrics
    assert 'midrun_run_seconds_count{agent="default",status="completed"} 2.0' in metrics


async def test_bad_requests_name_their_cause_and_store_nothing(serve, model, tmp_path):
    server = await serve(http={"max_upload_mb": 1})
    for body, status, cause in [
        ({"json": {"text": "hi"}}, 422, "session: Field required"),
        ({"json": {"session": "a", "text": " "}}, 422, "Give text"),
        ({"json": {"session": "a", "txt": "hi"}}, 422, "txt: there is no such field"),
        ({"json": {"session": "a", "file": "/etc/hostname"}}, 422, "multipart"),
        ({"json": {"session": "a", "text": "hi", "mode": "loud"}}, 422, "mode"),
        ({"json": {"session": "a", "text": "hi", "agent": "nobody"}}, 404, "nobody"),
        ({"json": {"session": "a", "text": "x" * 100_001}}, 422, "at most 100000"),
        ({"content": b"{" * 100_000}, 422, "Invalid JSON"),
        ({"content": b" " * 1_000_001}, 413, "at most"),
        ({"data": {"session": "a"}, "files": {"file": bytes(1_100_000)}}, 413, "larger than 1 MB"),
        ({"data": {"session": "a"}, "files": {"file": bytes(2_100_000)}}, 413, "Too Large"),
    ]:
        response = await server.http.post("/v1/messages", **body)
        assert (response.status_code, cause in response.text) == (status, True), response.text
    for path in ("/v1/sessions/a/replies", "/metrics"):
        assert (await server.http.get(path, headers={"Authorization": "Bearer wrong"})).status_code == 401
    assert model.calls == []
    assert [path for path in (tmp_path / ".midrun/files").rglob("*") if path.is_file()] == []


async def test_a_token_is_generated_kept_private_and_kept(serve, tmp_path):
    server = await serve(http={"token": ""})
    path = tmp_path / ".midrun/http-token"
    token = path.read_text().strip()
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    await server.kill()
    await server.start()
    async with httpx.AsyncClient(base_url=server.url) as client:
        assert (await client.get("/healthz")).status_code == 200
        assert (await client.get("/metrics")).status_code == 401
        assert (await client.get("/metrics", headers={"Authorization": f"Bearer {token}"})).status_code == 200
    assert server.url.startswith("http://127.0.0.1:")
    assert token not in server.output


async def test_a_key_template_can_join_chats_but_never_by_an_empty_key(serve, model):
    model.script = lambda call: call.answer(call.text)
    server = await serve(agents={"default": {"session_key": "{{ sender.id }}"}})
    await server.send("by mail", "mail", **{"from": "42"})
    await server.replies(1, "mail")
    await server.send("by app", "app", **{"from": "42"})
    assert "by mail" in (await server.replies(1, "app"))[0]
    response = await server.http.post("/v1/messages", json={"session": "app", "text": "anonymous"})
    assert (response.status_code, "session key" in response.text) == (422, True)


class HelpDesk(Server):
    def __init__(self, statuses):
        super().__init__()
        self.statuses = statuses
        self.received = []

    async def handle(self, request):
        self.received.append((request.headers, await request.read()))
        self.notify()
        return web.Response(status=self.statuses.pop(0))


async def test_replies_are_pushed_signed_and_in_order(serve, model):
    model.script = echo
    async with HelpDesk([503, 200, 410, 200]) as desk:
        server = await serve(http={"callback_url": desk.url, "callback_secret": "shared-secret"})
        await server.send("only a test", mode="test")
        for count, text in enumerate(["one", "two", "three"], 1):
            await server.send(text)
            await server.replies(count)
        await desk.until(lambda: len(desk.received) == 4)
    assert [json.loads(body)["id"] for _, body in desk.received] == [1, 1, 2, 3]
    headers, body = desk.received[-1]
    assert json.loads(body) == {"agent": "default", "session": "chat", "id": 3, "text": "You said: three"}
    signed = hmac.new(b"shared-secret", f"{headers['Midrun-Timestamp']}.".encode() + body, hashlib.sha256)
    assert headers["Midrun-Signature"] == f"sha256={signed.hexdigest()}"
