"""A side effect is made once, for whoever asked, and only while it is still wanted."""

import asyncio
from dataclasses import replace

import httpx
import pytest

import midrun
from midrun.agent.loop.message_text import STOPPED
from midrun.agent.session import handoff
from midrun.agent.session.run_transactions import OUTCOME_UNKNOWN
from midrun.agent.tools import function, step
from midrun.memory.values import Sender
from tests import processes
from tests.fakes.callback import Callback
from tests.fakes.model import echo
from tests.fakes.server import wait_for
from tests.processes import write_lines
from tests.rig import KEY

CANCEL = ("cancel", {"order": "7"})
BLOCKING = """
import urllib.request, midrun

@midrun.tool
def cancel(order: str):
    urllib.request.urlopen("{url}")
"""
FAILING = "import midrun\n@midrun.tool(read_only=True)\ndef lookup(): raise KeyError('private words')"


async def test_an_objection_that_arrives_while_the_call_waits_for_a_thread_holds_it_back(
    rig, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(function, "THREADS_PER_TOOL", 1)
    is_queued, free_thread = asyncio.Queue(), function._FunctionTool._free_thread
    monkeypatch.setattr(
        function._FunctionTool, "_free_thread", lambda self: is_queued.put_nowait(1) or free_thread(self)
    )
    async with Callback() as shop:
        may_end = asyncio.Event()
        shop.trouble = lambda _: wait_for(may_end)
        (tmp_path / "tools.py").write_text(BLOCKING.format(url=shop.url))
        await rig.start(tools=["tools.py"])
        for key in (replace(KEY, key="other"), KEY):
            await rig.send("Cancel 7", key)
            (await model.next_call()).call_tools(CANCEL)
            await is_queued.get()
        await rig.send("No, do not cancel")
        model.script = echo
        may_end.set()
        assert [call["status"] for call in (await rig.runs())[0]["tool_calls"]] == ["skipped"]
        await rig.idle(replace(KEY, key="other"))
        assert shop.requests == 1


async def test_an_error_leaves_the_outcome_unknown_and_the_reasons_add_up(rig, model):
    rig.on_tool = lambda use: use.result.set_exception(httpx.ReadTimeout("the bank is slow"))
    await rig.start()
    await rig.send("Cancel 7")
    (await model.next_call()).call_tools(CANCEL)
    call = await model.next_call()
    assert call.results == [f"{OUTCOME_UNKNOWN} The tool failed: ReadTimeout: the bank is slow"]
    call.call_tools(("cancel", {"order": 7}), ("hand_to_person", {"summary": "Wants a refund."}))
    assert ((await model.next_call()).results[1], len(rig.tools_used)) == (step.NOT_REPEATED, 1)
    unknown, asked = (await rig.conversation()).session.reasons
    assert (unknown.startswith("Check whether cancel"), asked) == (True, "Wants a refund.")


async def test_a_tool_that_says_it_did_nothing_may_be_called_again(rig, model):
    await rig.start()
    await rig.send("Cancel 7")
    (await model.next_call()).call_tools(CANCEL)
    (await rig.tools.get()).result.set_exception(midrun.NothingDone("the shop is closed"))
    (await model.next_call()).call_tools(CANCEL)
    (await rig.tools.get()).finish("cancelled")
    assert (await model.next_call()).results == ["The tool did nothing: the shop is closed", "cancelled"]
    assert (await rig.conversation()).session.flag is None


@pytest.mark.both_databases
async def test_a_stopped_request_stays_stopped_and_the_model_sees_the_stop(rig, model):
    await rig.start()
    session_id = (await rig.send("Cancel order 7")).session_id
    await model.next_call()
    await rig.send(command="stop")
    await rig.idle()
    await rig.db.write(handoff.take_over, session_id, "Operator")
    await rig.db.write(handoff.hand_back, session_id)
    assert [run["status"] for run in await rig.runs()] == ["stopped"]
    assert (await rig.turn("Hello")).last == f"Customer: Cancel order 7\n\n{STOPPED}\n\nCustomer: Hello"


async def test_where_several_have_written_no_tool_acts_for_any_of_them(rig, model):
    rig.on_tool = lambda use: use.finish(f"for [{use.caller.sender_id}]")
    owner, other = Sender("1", "Owner"), Sender("2", "Other")
    await rig.start()
    await rig.send("Show me the owner's order", sender=other)
    await model.next_call()
    await rig.send("Hello, bot", sender=owner)
    (await model.next_call()).call_tools(("lookup", {"order": "7"}))
    call = await model.next_call()
    assert call.results == [f"for []\n{step.NO_CALLER}"]
    call.answer("Please ask one at a time")
    await rig.idle()
    await rig.send("My order, please", sender=owner)
    (await model.next_call()).call_tools(("lookup", {"order": "7"}))
    assert (await model.next_call()).results[-1] == "for [1]"


async def test_a_tool_that_raises_is_logged_counted_and_meets_no_expectation(serve, model, tmp_path):
    model.script = lambda call: call.answer("Sorry") if call.results else call.call_tools(("lookup", {}))
    (tmp_path / "tools.py").write_text(FAILING)
    server = await serve(agents={"default": {"tools": ["tools.py"]}})
    await server.send("Hello")
    await server.printed('tool failed.*"lookup".*KeyError')
    assert 'midrun_tool_calls_total{status="failed",tool="lookup"} 1.0' in (await server.http.get("/metrics")).text
    assert "private words" not in server.output
    write_lines(tmp_path / "a.jsonl", {"text": "Hello", "expect": {"tools": ["lookup"]}})
    result = await processes.midrun(tmp_path, "replay", "a.jsonl")
    assert (result.status, "lookup(), which failed" in result.err) == (1, True), result.err


async def test_a_takeover_is_logged_as_one(rig, model, caplog):
    caplog.set_level("INFO", "midrun.runs")
    await rig.start()
    session_id = (await rig.send("Hello")).session_id
    await model.next_call()
    await rig.db.write(handoff.take_over, session_id, "Operator")
    await rig.turn("Hello", key=replace(KEY, key="other"))
    await rig.idle()
    await rig.stop()
    assert "taken_over" in [record.status for record in caplog.records if record.msg.startswith("run ended")]
