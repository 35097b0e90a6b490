"""The examples run as they are, and so does a handler under the commands."""

import json
import re
import runpy
import signal
import sys

import httpx
import pytest

from tests.fakes.telegram import TOKEN
from tests.processes import API_TOKEN, ROOT, midrun, read_lines, start, write_config, write_lines

EXAMPLES = ROOT / "examples"
HANDLER = {"default": {"handler": f"{EXAMPLES}/plain_function.py:answer"}}


@pytest.fixture
def load(tmp_path, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    monkeypatch.setenv("MIDRUN_HTTP__TOKEN", API_TOKEN)
    yield lambda name: runpy.run_path(str(EXAMPLES / name))
    for name in ("shop", "plain_function"):
        sys.modules.pop(name, None)


def cancels_the_last_order(call):
    if call.results and "is cancelled" in call.results[-1]:
        call.answer(call.results[-1])
    elif "meant" in call.text:  # The first message is left unanswered until the correction is there.
        call.call_tools(("cancel_order", {"order_id": re.findall(r"meant (\d+)", call.text)[-1]}))


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents", "langgraph"])
async def test_a_frameworks_example_follows_the_correction(framework, load, model, capsys):
    model.script = cancels_the_last_order
    await load(f"with_{framework}.py")["main"]()
    assert capsys.readouterr().out == "Order 1057 is cancelled.\n"
    assert sys.modules["shop"].ORDERS == {"1042": "packed", "1057": "cancelled"}


async def test_the_fastapi_example_answers_under_its_prefix_and_speaks_first(load):
    api = load("in_fastapi.py")["api"]
    transport, headers = httpx.ASGITransport(api), {"Authorization": f"Bearer {API_TOKEN}"}
    async with (
        api.router.lifespan_context(api),
        httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as http,
    ):
        await http.post("/support/v1/messages", json={"session": "7", "text": "Cancel order 1057."})
        await http.get("/support/v1/sessions/7/replies?wait=60")
        await http.post("/orders/1042/shipped?session=7")
        replies = (await http.get("/support/v1/sessions/7/replies")).json()["replies"]
    assert [each["text"] for each in replies] == ["Order 1057 is cancelled.", "Order 1042 has shipped."]


async def test_the_telegram_example_keeps_its_own_command_and_hands_the_rest_over(tmp_path, telegram):
    command = [sys.executable, str(EXAMPLES / "in_telegram_bot.py")]
    bot = await start(tmp_path, command=command, BOT_TOKEN=TOKEN, BOT_API=telegram.url)
    try:
        telegram.write(text="/hours", entities=[{"type": "bot_command", "offset": 0, "length": 6}])
        telegram.write(document=telegram.file(b"The order is 1057", file_name="order.txt"), caption="Cancel this one.")
        await telegram.replies(2)
    finally:
        bot.send_signal(signal.SIGINT)
        _, errors = await bot.communicate()
    assert telegram.texts() == ["We are open from 9 to 18.", "Order 1057 is cancelled."]
    assert (bot.returncode, errors.decode()) == (0, "")


async def test_a_handler_answers_under_serve_and_goes_on_after_a_kill(tmp_path, serve):
    (tmp_path / "bot.py").write_text(KILLED_ONCE)
    server = await serve(agents={"default": {"handler": "bot.py:answer"}})
    await server.send("Cancel it.")
    await server.process.wait()
    await server.kill()
    await server.start()
    assert await server.replies() == ["Receipt(order=7)"]
    assert (tmp_path / "effects").read_text() == "7"


KILLED_ONCE = """
import dataclasses, os, pathlib, midrun

@dataclasses.dataclass
class Receipt:
    order: int

@midrun.tool
def cancel(order: int) -> Receipt:
    with open("effects", "a") as effects:
        effects.write(str(order))
    return Receipt(order)

async def answer(run):
    receipt = await run.call(cancel, order=7)
    if not (killed := pathlib.Path("killed")).exists():
        killed.touch()
        os.kill(os.getpid(), 9)
    return repr(receipt)
"""


async def test_a_function_answers_under_chat_and_an_adapter_under_replay(tmp_path, model):
    write_config(tmp_path, agents=HANDLER)
    assert "The order would be cancelled." in (await midrun(tmp_path, "chat", stdin=b"Cancel 1057\n")).out

    model.script = cancels_the_last_order
    write_config(tmp_path, agents={"default": {"handler": f"{EXAMPLES}/with_pydantic_ai.py:support"}})
    recording = write_lines(tmp_path / "one.jsonl", {"text": "I meant 1057"})
    keys = {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": model.base_url}
    replayed = await midrun(tmp_path, "replay", recording, "--out", "out", "--live-tools", **keys)
    [run] = read_lines(tmp_path / "out" / "runs.jsonl")
    assert (replayed.status, run["reply"], run["model"]) == (0, "Order 1057 is cancelled.", "gpt-5.4-mini")
    assert json.dumps(run["tool_calls"]).count("cancel_order") == 1
