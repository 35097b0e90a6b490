"""Telegram or the callback is down, against the real `midrun serve`."""

import asyncio

import pytest

from tests.console.helpers import conversation
from tests.fakes.callback import Callback
from tests.fakes.model import echo
from tests.fakes.server import hang_up, proxy_page, wait_for
from tests.fakes.telegram import Refusal
from tests.processes import MEDIA, midrun
from tests.serve.helpers import free_port

PICTURE = (MEDIA / "order-1042.png").read_bytes()


def once(refusal):
    refusals = [refusal]

    async def refuse(_):
        if refusals:
            raise refusals.pop()

    return refuse


@pytest.mark.parametrize("trouble", [hang_up, lambda request: proxy_page(request, 403)])
async def test_a_reply_outlasts_a_telegram_that_is_not_there(serve, telegram, model, trouble):
    async def counted(request):
        failed.append(request.path)
        telegram.notify()
        return await trouble(request)

    server, failed = await serve(), []
    telegram.write(text="Hello")
    call = await model.next_call()
    telegram.trouble = counted
    call.answer("Delivered")
    await telegram.until(lambda: sum(path.endswith(("sendMessage", "getMe")) for path in failed) >= 3)
    telegram.trouble = None
    assert await telegram.replies(1) == ["Delivered"]
    assert (await conversation(server, lambda found: found["replies"][0]["state"] == "sent", "1"))["waiting"] is None


async def test_a_callbacks_404_is_waited_out_and_a_reply_that_is_given_up_is_flagged(serve, model):
    model.script = echo
    async with Callback() as desk:
        desk.status = 404
        server = await serve(http={"callback_url": desk.url})
        await server.send("one")
        await desk.until(lambda: desk.requests >= 3)
        desk.status = 200
        await desk.until(lambda: desk.replies)
        desk.status = 410
        await server.send("two")
        assert (
            "not delivered: the callback" in (await conversation(server, lambda it: it["waiting"]))["waiting"]["reason"]
        )


async def test_sends_to_a_callback_that_hangs_are_bounded(serve, model):
    model.check_spec, model.script = False, echo
    async with Callback() as desk:
        is_back = asyncio.Event()
        desk.trouble = lambda _: wait_for(is_back)
        server = await serve(http={"callback_url": desk.url})
        for number in range(60):
            await server.send("Hello", f"chat{number}")
        await server.printed(r"(?s)\A(?>.*?run ended){60}")
        assert desk.requests <= 32
        is_back.set()
        await desk.until(lambda: len({reply["session"] for reply in desk.replies}) == 60)


@pytest.mark.parametrize("status", [401, 404])
async def test_one_refused_poll_is_alerted_and_stops_nothing(serve, telegram, model, status):
    model.script = echo
    telegram.before["getUpdates"] = once(Refusal(status, "Unauthorized" if status == 401 else "Not Found"))
    await serve(telegram={"alert_chat": 900})
    telegram.write(text="Hello")
    assert await telegram.replies(1) == ["You said: User1: Hello"]
    assert (await telegram.replies(1, 900))[0].startswith("telegram receiving needs attention")


async def test_a_webhook_that_cannot_be_set_at_first_is_set_later(serve, telegram):
    telegram.before["setWebhook"] = once(Refusal(400, "Bad Request: bad webhook: Failed to resolve host"))
    server = await serve(telegram={"public_url": f"http://127.0.0.1:{free_port()}"})
    await server.printed("dependency down.*resolve host")
    assert await telegram.until(lambda: telegram.webhook)


@pytest.mark.parametrize("has_gone_on", [False, True])
@pytest.mark.both_databases
async def test_the_replies_of_a_renamed_agent_are_named_and_can_be_moved(serve, telegram, model, tmp_path, has_gone_on):
    async def down(_):
        raise Refusal(502, "Bad Gateway")

    model.script, telegram.before["sendMessage"] = echo, down
    server = await serve(agents={"shop": {}})
    telegram.write(text="Remember oolong")
    await server.printed("reply delayed")
    await server.kill()
    telegram.before.clear()
    server = await serve(agents={"store": {}})
    await server.printed("1 unsent for agent shop on telegram.*midrun rename-agent shop")
    if has_gone_on:
        telegram.write(text="Hello?")
        await telegram.replies(1)
    await server.kill(15)
    assert (await midrun(tmp_path, "rename-agent", "shop", "store")).status == 0
    await server.start()
    assert (await telegram.replies(1 + has_gone_on))[-1] == "You said: User1: Remember oolong"
    telegram.write(text="What was it?")
    await telegram.replies(2 + has_gone_on)
    assert ("oolong" in model.calls[-1].text) != has_gone_on


async def test_a_local_bot_api_on_another_file_system_is_named_at_once(serve, telegram, model):
    model.script, telegram.local_folder = echo, "/var/lib/elsewhere"
    server = await serve()
    telegram.write(photo=telegram.photo(PICTURE))
    assert "on another file system" in (await telegram.replies(1))[0]
    assert (len(telegram.downloads), bool((await conversation(server, session="1"))["waiting"])) == (1, True)


@pytest.mark.parametrize("variable", ["ALL_PROXY=socks5://127.0.0.1:1", "HTTP_PROXY=http://127.0.0.1:1"])
async def test_a_proxy_in_the_environment_is_not_used_for_this_machine(serve, telegram, model, monkeypatch, variable):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(*variable.split("="))
    model.script = echo
    await serve()
    telegram.write(text="Hello")
    assert await telegram.replies(1) == ["You said: User1: Hello"]


async def test_a_proxy_of_an_unknown_kind_is_one_line(tmp_path):
    result = await midrun(tmp_path, "runs", ALL_PROXY="socks://127.0.0.1:1")
    assert (result.status, "ALL_PROXY must begin with" in result.err) == (2, True)
