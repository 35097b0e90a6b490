"""Long conversations: budgets, summaries and old images."""

import json
import random
from itertools import pairwise

import PIL.Image
import pytest

from midrun.agent.loop.prompts import MAX_IMAGES
from midrun.agent.text import tokens_in
from midrun.memory import sessions
from tests.processes import MEDIA


def is_summary(call):
    return call.system.startswith("You keep the memory")


def looks_up_then_answers(call):
    if is_summary(call):
        return  # It stays open: no reply may wait for it.
    call.answer("Shipped") if call.messages[-1]["role"] == "tool" else call.call_tools(("lookup", {"order": "1"}))


async def test_history_is_trimmed_by_whole_turns(rig, model):
    model.script = looks_up_then_answers
    rig.on_tool = lambda use: use.finish("details " * 60)
    await rig.start({"context_tokens": 1200})
    for number in range(12):
        await rig.send(f"question {number}")
        await rig.idle()
    last = next(call for call in reversed(model.calls) if not is_summary(call))
    assert 1 < last.text.count("question") == len(last.results) < 12
    assert tokens_in(last.text) < 1200
    assert any(map(is_summary, model.calls))


@pytest.mark.both_databases
async def test_a_summary_replaces_old_turns_and_the_start_of_a_prompt_is_otherwise_stable(rig, model):
    model.check_spec = False
    model.script = lambda call: call.answer("They like oolong." if is_summary(call) else "Noted")
    await rig.start({"context_tokens": 2000})
    for number in range(45):
        await rig.send(f"fact {number} " + "padding " * 20)
        await rig.idle()
    await rig.wait(lambda tx, session_id: sessions.table.get(tx, session_id).summary)
    await rig.send("What do I like?")
    await rig.idle()
    turns = [call for call in model.calls if not is_summary(call)]
    assert "fact 0 " in next(filter(is_summary, model.calls)).text
    assert "They like oolong." in turns[-1].system
    assert "fact 0 " not in turns[-1].text
    extends = [b.messages[: len(a.messages)] == a.messages for a, b in pairwise(turns)]
    assert sum(extends) > 0.8 * len(extends)


@pytest.mark.parametrize(
    "error",
    [
        {"code": "context_length_exceeded", "param": "messages"},
        {"type": "exceed_context_size_error"},
        {"message": "This model's maximum context length is 1000 tokens."},
    ],
)
async def test_an_overflow_trims_and_retries(rig, model, error):
    model.script = lambda call: call.fail(400, **error) if len(call.text) > 3000 else call.answer("Fine")
    await rig.start()
    for text in ["chatter " * 100] * 6 + ["a very long paste " * 1000, "short"]:
        await rig.send(text)
        assert (await rig.runs())[-1]["status"] == "completed"
    assert any("[Cut here" in call.last for call in model.calls)


async def test_a_follow_up_still_sees_a_turn_that_was_larger_than_the_budget(rig):
    await rig.start({"context_tokens": 1000})
    assert "[Cut here" not in (await rig.turn("The contract: " + "clause " * 2000, "It is a lease")).text
    follow_up = await rig.turn("For how long?")
    assert all(words in follow_up.text for words in ("The contract", "[Cut here", "It is a lease"))
    assert tokens_in(follow_up.text) < 1000


async def test_old_images_give_way_to_their_text(rig, model):
    await rig.start()
    await rig.send_file(MEDIA / "order-1042.png")
    (await model.next_call()).answer("A teapot")
    await rig.idle()
    shown = [await rig.turn(f"question {number}") for number in range(3)]
    assert [len(call.images) for call in shown] == [1, 1, 0]
    assert "Order 1042" in shown[-1].text


async def test_a_huge_screenshot_and_dozens_of_small_ones_still_fit_a_request(rig, model, tmp_path):
    model.check_spec = False
    model.script = lambda call: call.answer("Seen")
    draw = random.Random(1)
    PIL.Image.frombytes("RGB", (2000, 1700), draw.randbytes(2000 * 1700 * 3)).save(tmp_path / "huge.png")
    assert (tmp_path / "huge.png").stat().st_size > 10_000_000
    PIL.Image.new("RGB", (64, 64), "red").save(tmp_path / "small.png")
    await rig.start(max_messages_per_run=50)
    hear = await rig.send_voice()
    for name in ["small.png"] * 36 + ["huge.png"]:
        await rig.send_file(tmp_path / name)
    hear("Look at these")
    await rig.idle()
    await rig.send("And?")
    assert await rig.replies() == ["Seen", "Seen"]
    for call in model.calls:
        assert 0 < len(call.images) <= MAX_IMAGES
        assert len(json.dumps(call.body)) < 2_000_000
