import asyncio
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from midrun.agent.session import run_transactions
from midrun.agent.tools import step
from midrun.memory import approvals
from tests.fakes.callback import Callback
from tests.fakes.server import wait_for
from tests.rig import KEY
from tests.serve.helpers import free_port

SERVER = str(Path(__file__).with_name("shop_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER]}
TEA = {"item": "tea"}


async def results_of(rig, *calls, key=KEY):
    await rig.send("Go", key)
    (await rig.model.next_call()).call_tools(*calls)
    call = await rig.model.next_call()
    call.answer("Fine")
    await rig.idle(key)
    return call.results[-len(calls) :]


@asynccontextmanager
async def http_server(port):
    process = await asyncio.create_subprocess_exec(sys.executable, SERVER, str(port))
    try:
        while process.returncode is None:
            with suppress(OSError):
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                break
            await asyncio.sleep(0.05)  # Nothing tells a client when a port opens.
        yield
    finally:
        process.kill()
        await process.wait()


async def test_the_hint_decides_what_has_side_effects_and_a_dead_server_is_reconnected(rig):
    await rig.start(mcp={"shop": STDIO})
    calls = [("stock", TEA), ("stock", {"item": "dragon"}), ("orders_reserve", TEA)]
    counted, failed, reserved = await results_of(rig, *calls, key=replace(KEY, mode="test"))
    assert (counted, reserved) == ("3 of tea", step.WITHHELD)
    assert failed.startswith("The tool failed")
    assert (await results_of(rig, ("die", {})))[0].startswith(run_transactions.OUTCOME_UNKNOWN)
    assert await results_of(rig, ("orders_reserve", TEA)) == ["reserved tea"]


async def test_the_settings_choose_tools_and_override_hints(rig, model):
    chosen = {"tools": ["stock", "orders.reserve"], "read_only": {"stock": False, "orders.reserve": True}}
    await rig.start(tools=[], handoff=False, mcp={"shop": STDIO | chosen})
    results = await results_of(rig, ("stock", TEA), ("orders_reserve", TEA), key=replace(KEY, mode="test"))
    assert results == [step.WITHHELD, "reserved tea"]
    assert model.calls[0].tool_names == ["stock", "orders_reserve"]


async def test_an_http_server_that_goes_away_is_a_result_and_comes_back(rig):
    port = free_port()
    async with http_server(port):
        await rig.start(mcp={"shop": {"url": f"http://127.0.0.1:{port}/mcp"}})
        assert await results_of(rig, ("stock", TEA)) == ["3 of tea"]
    assert "is unavailable" in (await results_of(rig, ("orders_reserve", TEA)))[0]
    async with http_server(port):
        assert await results_of(rig, ("orders_reserve", TEA)) == ["reserved tea"]


async def test_a_server_that_never_starts_does_not_stop_the_agent(rig):
    await rig.start(mcp={"shop": {"command": "no-such-program"}})
    await rig.turn("Hello")
    assert await rig.replies() == ["Fine."]


async def test_all_of_a_result_reaches_the_model_and_a_changed_list_is_followed(rig, model):
    await rig.start(mcp={"shop": STDIO})
    invoice, _ = await results_of(rig, ("invoice", {}), ("unlock", {}))
    assert all(each in invoice for each in ("Found.", "Invoice 8830", "https://shop.example/label", "4417"))
    assert ["unlocked" in call.tool_names for call in model.calls] == [False, True]


async def test_a_failed_call_is_unknown_unless_its_arguments_were_refused(rig):
    await rig.start(mcp={"shop": STDIO})
    calls = [("pay", {"amount": "five"}), ("pay", {"amount": 5}), ("pay", {"amount": 5}), *[("misshapen", {})] * 2]
    assert (await results_of(rig, *calls))[0].startswith("Invalid arguments")
    statuses = [call["status"] for call in (await rig.runs())[0]["tool_calls"]]
    assert statuses == ["failed", "unknown", "skipped", "unknown", "skipped"]


async def test_an_objection_that_arrives_while_the_server_reconnects_holds_the_call_back(rig, model):
    async with Callback() as gate:
        await rig.start(mcp={"shop": STDIO | {"env": {"GATE": gate.url}}})
        await results_of(rig, ("die", {}))
        may_start = asyncio.Event()
        gate.trouble = lambda _: wait_for(may_start)
        await rig.send("Reserve it")
        (await model.next_call()).call_tools(("orders_reserve", TEA))
        await gate.until(lambda: gate.requests == 2)
        await rig.send("No, do not")
        may_start.set()
        assert (await model.next_call()).results[-1] == step.SKIPPED


@pytest.mark.parametrize("name", ["orders.reserve", "orders.resreve"])
async def test_a_call_waits_for_approval_also_where_its_name_was_mistyped(rig, name):
    await rig.start(mcp={"shop": STDIO | {"approve": [name]}})
    counted, reserved = await results_of(rig, ("stock", TEA), ("orders_reserve", TEA))
    [waiting] = await rig.db.read(approvals.waiting)
    assert (counted, waiting.tool, "reserved" in reserved) == ("3 of tea", "orders_reserve", False)
