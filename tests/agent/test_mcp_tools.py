import asyncio
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from midrun.agent.session import run_transactions
from midrun.agent.tools import step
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
    assert await results_of(rig, ("die", {})) == [run_transactions.OUTCOME_UNKNOWN]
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
