"""Reasoning, tool markup, secrets and erased text stay where they belong."""

import asyncio
import math
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from midrun.agent.models.raw_text import is_tool_call, without_reasoning
from midrun.memory import reading_cache
from midrun.memory.values import Attachment
from tests.fakes.model import echo
from tests.fakes.server import wait_for
from tests.fakes.speech import FakeSpeech
from tests.fakes.telegram import TOKEN
from tests.processes import MEDIA, midrun
from tests.rig import KEY

CALLS = [
    '<tool_call>{"name": "lookup", "arguments": {"order": "1"}}</tool_call>',
    'Let me check. {"name": "lookup", "parameters": {"order": "1"}}',
    '```json\n{"tool": "lookup", "order": "1"}\n```',
    "<function=lookup><parameter=order>1</parameter></function>",
    '<function_calls><invoke name="lookup"></invoke></function_calls>',
    "<lookup><order>1</order></lookup>",
    '[TOOL_CALLS]lookup{"order": "1"}',
    '[lookup(order="1")]',
]


@pytest.mark.parametrize(
    "text",
    [
        "<think>They lie.</think>\n\nShipped.",
        "They lie.</think>Shipped.",
        "<thinking>a `b</thinking>Ship<thinking>c</thinking>ped.",
        "[THINK]They lie.[/THINK]Shipped.",
        "◁think▷They lie.◁/think▷Shipped.",
        "<seed:think>They lie.</seed:think>Shipped.",
        "<thought>They lie.</thought>Shipped.<think>And more",
        "<think>They lie.</think><answer>Shipped.</answer>",
        "<|begin_of_thought|>They lie.<|end_of_thought|><|begin_of_solution|>Shipped.<|end_of_solution|>",
        "<|channel|>analysis<|message|>They lie.<|end|><|start|>assistant<|channel|>final<|message|>Shipped.<|return|>",
        "<|channel>thought They lie.<channel|>Shipped.",
    ],
)
def test_only_the_answer_is_left(text):
    assert without_reasoning(text) == "Shipped."


@pytest.mark.parametrize("text", ["Close it with `</think>`.", 'Send {"name": "Ann"}.', "I did a lookup (twice)."])
def test_what_only_resembles_them_is_kept(text):
    assert (without_reasoning(text), is_tool_call(text, ["lookup"])) == (text, False)


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_neither_reasoning_nor_a_call_written_as_text_is_sent(rig, model, api):
    await rig.start({"api": api})
    for text in [*CALLS, "<think>Never closed", None]:
        await rig.send("Where is it?")
        call = await model.next_call()
        call.answer(text) if text else call.fail(400, "Failed to call a function.", code="tool_use_failed")
        (await model.next_call()).answer("<think>They lie.</think>Shipped.")
        await rig.idle()
    model.script = lambda call: call.answer(CALLS[0])
    await rig.send("Where is it?")
    *answers, last = await rig.replies()
    assert (set(answers), last[:5], rig.tools_used) == ({"Shipped."}, "Sorry", [])


async def test_secrets_are_removed_from_a_tools_results_and_errors_but_plain_variables_are_not(rig, model):
    server = {"command": "none", "env": {"MODE": "production", "SHOP_KEY": "shop-secret"}}
    await rig.start(top={"telegram": {"token": TOKEN}}, mcp={"shop": server})
    await rig.send("Where is it?")
    (await model.next_call()).call_tools(("lookup", {"order": "1"}), ("cancel", {"order": "1"}))
    (await rig.tools.get()).finish(f"In production, with shop-secret and {TOKEN.replace(':', '%3A')}")
    (await rig.tools.get()).result.set_exception(OSError(f"cannot reach https://api.example/bot{TOKEN}/send"))
    call = await model.next_call()
    call.answer("Fine")
    assert call.results[0] == "In production, with [secret] and [secret]"
    assert TOKEN.partition(":")[2] not in str(call.body) + repr(await rig.idle())


async def test_the_store_is_private_however_it_was_made(tmp_path):
    def modes(*names):
        return [(tmp_path / name).stat().st_mode & 0o777 for name in names]

    async with FakeSpeech() as speech:
        await midrun(
            tmp_path, "normalize", MEDIA / "returns.ogg", MEDIA / "order-1042.png", MIDRUN_SPEECH__BASE_URL=speech.url
        )
    assert modes(".midrun", ".midrun/cache/midrun.db", "midrun-out") == [0o700, 0o600, 0o700]
    for folder in ("restored", "."):
        (tmp_path / folder / "files").mkdir(mode=0o755, parents=True)
        (tmp_path / folder).chmod(0o755)
        with closing(sqlite3.connect(tmp_path / folder / "midrun.db")) as db:
            db.execute("VACUUM")
        await midrun(tmp_path, "runs", MIDRUN_DATA_DIR=folder)
        assert modes(f"{folder}/midrun.db", f"{folder}/files") == [0o600, 0o700]
    assert modes("restored", ".") == [0o700, 0o755]  # A folder with other things in it is not ours to close.


@pytest.mark.both_databases
async def test_nothing_remains_of_a_conversation_erased_while_its_note_is_transcribed(rig, monkeypatch):
    async with FakeSpeech() as speech:
        may_answer, was_offered, put = asyncio.Event(), asyncio.Event(), reading_cache.put_if_linked
        loop = asyncio.get_running_loop()
        monkeypatch.setattr(
            reading_cache, "put_if_linked", lambda *it: put(*it) or loop.call_soon_threadsafe(was_offered.set)
        )
        speech.trouble = lambda _: wait_for(may_answer)
        await rig.start(top={"speech": {"base_url": speech.url}}, serving=True)
        receipt = await rig.send_file(MEDIA / "returns.ogg")
        await speech.until(lambda: speech.requests)
        await rig.store.erase([receipt.session_id])
        may_answer.set()
        await was_offered.wait()
    await rig.restart()
    assert await rig.db.read(lambda tx: tx.execute("SELECT * FROM readings")) == []
    assert await rig.store.files.stored_before(math.inf) == []
    await rig.db.write(reading_cache.put, "a stray", "speech", "left by an older release")
    await rig.store.drop_strays(0)
    assert await rig.db.read(reading_cache.get, "a stray", "speech") is None


@pytest.mark.both_databases
async def test_erasing_one_session_leaves_the_same_bytes_that_another_has_just_uploaded(rig, model):
    model.script, other = echo, replace(KEY, key="other")
    await rig.start()
    async with rig.store.new_files() as files:
        receipt = await rig.send(file=Attachment(await files.add_bytes(b"The price list")))
    await rig.idle()
    async with rig.store.new_files() as files:
        name, unused = await files.add_bytes(b"The price list"), await files.add_bytes(b"A refused upload")
        await rig.store.erase([receipt.session_id])
        await rig.send(key=other, file=Attachment(name))
    assert "The price list" in (await rig.replies(other))[0]
    assert unused not in await rig.store.files.stored_before(math.inf)
