"""The run's surface keeps the rules for a loop that is not the built-in one."""

import asyncio

import pytest

from midrun import wiring
from midrun.agent.tools.base import Toolbox
from midrun.memory.values import Answer, Step, ToolCall
from midrun.toolfiles import load_tools
from tests.rig import GATED_TOOLS

pytestmark = pytest.mark.both_databases


class OwnLoop:
    """Thinks until the test lets it go on, cancels the order last named, and reports how that went."""

    def __init__(self):
        self.thinking = asyncio.Queue()

    async def drive(self, run):
        while True:
            await run.read()
            self.thinking.put_nowait(go_on := asyncio.Event())
            await go_on.wait()
            call = ToolCall("1", "cancel", f'{{"order": "{run.messages[-1].words}"}}')
            await run.call_tools(Step([call]), Toolbox(load_tools(GATED_TOOLS)))
            if await run.finish(Answer(call.result)):
                return


@pytest.fixture
async def loop(rig, monkeypatch):
    loop = OwnLoop()
    monkeypatch.setattr(wiring.AgentBuilder, "build", lambda *_: loop)
    await rig.start()
    return loop


async def test_a_message_cuts_nothing_off_but_holds_back_the_effect_and_the_answer(rig, loop):
    rig.on_tool = lambda use: use.finish(f"cancelled {use.order}")
    await rig.send("1042")
    first = await loop.thinking.get()
    await rig.send("1057")
    first.set()
    (await loop.thinking.get()).set()
    [run] = await rig.runs()
    assert (run["reply"], [call["status"] for call in run["tool_calls"]]) == ("cancelled 1057", ["skipped", "done"])


async def test_a_stop_ends_a_loop_that_never_asks_but_not_in_mid_effect(rig, loop):
    await rig.send("1042")
    await loop.thinking.get()
    await rig.send(command="stop")
    await rig.idle()
    await rig.send("1057")
    (await loop.thinking.get()).set()
    tool = await rig.tools.get()
    await rig.send(command="stop")
    tool.finish("cancelled")
    runs = await rig.runs()
    assert ([run["status"] for run in runs], runs[1]["tool_calls"][0]["result"]) == (["stopped"] * 2, "cancelled")
    assert await rig.replies() == []
