"""What real OpenAI-compatible servers do, and what the sender gets all the same."""

import asyncio
from dataclasses import replace

import pytest

from midrun.agent.loop.prompts import AFTER_TOOLS
from midrun.common import breaker, retry
from tests.fakes.model import echo
from tests.processes import MEDIA
from tests.rig import KEY

LOOKUP = ("lookup", {"order": "1"})
TEST = replace(KEY, mode="test")
both_apis = pytest.mark.parametrize("api", ["chat", "responses"])


@pytest.fixture(autouse=True)
def quick_tools_and_retries(rig, monkeypatch):
    rig.on_tool = lambda use: use.finish("shipped")
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.001)


@both_apis
async def test_a_turn_with_an_image_a_tool_and_a_correction(rig, model, api):
    rig.on_tool = rig.tools.put_nowait
    await rig.start({"api": api})
    await rig.turn("Hello")
    await rig.send_file(MEDIA / "order-1042.png", "This one")
    (await model.next_call()).call_tools(LOOKUP)
    tool = await rig.tools.get()
    await rig.send("No, the other one")
    tool.finish("shipped")
    call = await model.next_call()
    assert (len(call.images), call.results, call.last) == (1, ["shipped"], "Customer: No, the other one")
    call.answer("The other one")
    assert (await rig.runs())[-1]["usage"]["total_tokens"] == 30


async def test_vendor_fields_go_back_unchanged_and_only_to_that_model(rig, model):
    signature = {"extra_content": {"google": {"thought_signature": "abc"}}}
    await rig.start()
    await rig.turn("Hello")
    await rig.send("Where is it?")
    (await model.next_call()).call_tools((*LOOKUP, signature), reasoning_content="Hmm.")
    call = await model.next_call()
    earlier, step = (message for message in call.messages if message["role"] == "assistant")
    assert (earlier["reasoning_content"], step["reasoning_content"]) == ("", "Hmm.")
    assert step["tool_calls"][0]["extra_content"] == signature["extra_content"]
    call.answer("Shipped")
    await rig.idle()
    await rig.stop()
    await rig.start({"name": "another"})
    assert "Hmm." not in str((await rig.turn("Thanks")).body)
    assert "thought_signature" not in str(model.calls[-1].body)


async def test_the_responses_api_gets_its_reasoning_back(rig, model):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    await rig.start({"api": "responses"})
    await rig.send("Where is it?")
    (await model.next_call()).call_tools(LOOKUP, reasoning=reasoning)
    body = (await model.next_call()).body
    assert (body["input"][1], body["store"]) == (reasoning, False)


@both_apis
async def test_a_response_cut_off_inside_a_tool_call_runs_nothing(rig, model, api):
    await rig.start({"api": api})
    await rig.send("Cancel it")
    (await model.next_call()).call_tools(("cancel", '{"order": "10'), finish="length")
    again = await model.next_call()
    assert "length limit" in again.last
    again.answer("Which order?")
    assert await rig.replies() == ["Which order?"]
    assert rig.tools_used == []
    assert "length limit" not in (await rig.turn("1057")).text


async def test_an_answer_that_stays_cut_off_is_sent_with_the_cut_marked(rig, model):
    model.script = lambda call: call.answer("It goes on and", finish="length")
    await rig.start()
    await rig.send("Tell me")
    assert await rig.replies() == ["It goes on and…"]


@pytest.mark.parametrize(
    "body",
    [
        {"choices": []},
        {"choices": [{"message": {"content": AFTER_TOOLS}}]},
        {"choices": [{"message": {"content": None}, "finish_reason": "new_kind"}]},
        {"error": {"message": "Overloaded"}},
        [{"error": {"message": "Overloaded", "code": 503}}],
        "<html>",
        {"choices": [{"message": {"content": "Your refund is 1"}, "finish_reason": "error"}]},
        {"choices": [{"message": {"content": "Your refund is 1"}, "error": {"code": 502, "message": "Gone"}}]},
    ],
)
async def test_an_empty_or_broken_response_is_asked_for_again(rig, model, body):
    await rig.start({"retries": 1})
    await rig.send("Hello")
    (await model.next_call()).raw(body)
    (await model.next_call()).answer("Hello!")
    assert await rig.replies() == ["Hello!"]


async def test_a_refusal_is_the_answer(rig, model):
    model.script = lambda call: call.answer(None, refusal="I cannot help with that.")
    await rig.start()
    await rig.send("Hello")
    assert await rig.replies() == ["I cannot help with that."]


async def test_invalid_calls_get_results_that_say_why(rig, model):
    await rig.start()
    await rig.send("Hello")
    (await model.next_call()).call_tools(("lookup", "{order"), ("lookup", "[1]"), ("lookup", {}), ("look up!", {}))
    results = (await model.next_call()).results
    for result, cause in zip(
        results, ["not valid JSON", "JSON object", "order: Field required", "no tool"], strict=True
    ):
        assert cause in result


async def test_calls_without_ids_get_their_own(rig, model):
    asked = {"function": {"name": "lookup", "arguments": {"order": 1}}}
    await rig.start()
    await rig.send("Hello")
    (await model.next_call()).raw({"choices": [{"message": {"tool_calls": [asked, asked]}}]})
    call = await model.next_call()
    assert call.results == ["shipped", "shipped"]
    assert len({message.get("tool_call_id") for message in call.messages[-2:]}) == 2


async def test_in_test_mode_a_short_outage_is_ridden_out_and_retries_are_bounded(rig, model, monkeypatch):
    monkeypatch.setattr(breaker, "LONGEST_GAP", 0)
    model.script = lambda call: call.fail(503) if len(model.calls) != 4 else call.answer("Back")
    await rig.start({"retries": 3})
    await rig.send("one", TEST)
    assert await rig.replies(TEST) == ["Back"]
    await rig.send("two", TEST)
    assert (await rig.runs(TEST))[-1]["status"] == "failed"
    assert len(model.calls) == 8


async def test_a_call_that_hangs_times_out(rig, model):
    await rig.start({"timeout": 0.1})
    await rig.send("one", TEST)
    assert "did not answer within 0.1 s" in (await rig.runs(TEST))[0]["error"]


async def test_a_model_that_rejects_images_gets_their_text_from_then_on(rig, model):
    model.script = lambda call: call.fail(500, "image input is not supported") if call.images else echo(call)
    await rig.start({"retries": 3})
    for _ in range(2):
        await rig.send_file(MEDIA / "order-1042.png")
        assert "Order 1042" in (await rig.replies())[-1]
    assert [len(call.images) for call in model.calls] == [1, 0, 0]


async def test_one_rejected_image_does_not_blind_the_model(rig, model):
    model.script = lambda call: call.fail(400, "You uploaded an unsupported image.") if call.images else echo(call)
    await rig.start()
    await rig.send_file(MEDIA / "order-1042.png")
    assert "Order 1042" in (await rig.replies())[0]
    model.script = lambda call: call.answer(f"I see {len(call.images)}")
    await rig.send("Look again")
    assert (await rig.replies())[1] == "I see 1"


async def test_reasoning_is_switched_off_where_tools_demand_it(rig, model):
    await rig.start()
    await rig.send("Hello", TEST)
    (await model.next_call()).fail(400, "Tools with reasoning_effort are not supported.", param="reasoning_effort")
    call = await model.next_call()
    assert call.body["reasoning_effort"] == "none"
    call.fail(400, "Unsupported value: none.", param="reasoning_effort")
    assert 'set model.api = "responses"' in (await rig.runs(TEST))[0]["error"]


async def test_only_the_configured_key_is_sent_and_it_is_never_stored(rig, model, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "lying-around")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: lying-around")
    await rig.start({"api_key": "sk-configured"})
    for status in (401, 400):
        model.script = lambda call, status=status: call.fail(status, "Bad key sk-configured")
        await rig.send("Hello", TEST)
        assert f"HTTP {status}" in (stored := repr(await rig.idle(TEST))) and "sk-configured" not in stored
    call = model.calls[-1]
    assert call.headers["Authorization"] == "Bearer sk-configured"
    assert "lying-around" not in str(call.headers)


async def test_concurrent_calls_are_capped(rig, model):
    async def answer_in_turn(call):
        await asyncio.sleep(0)
        open_calls.append(sum(not each.response.done() for each in model.calls))
        call.answer("Fine")

    open_calls, keys = [], [replace(KEY, key=str(number)) for number in range(12)]
    await rig.start({"max_concurrent": 2})
    await asyncio.gather(*(rig.send("Hello", key) for key in keys))
    await model.until(lambda: len(model.calls) == 2)
    model.script = answer_in_turn
    for call in list(model.calls):
        await answer_in_turn(call)
    assert [await rig.replies(key) for key in keys] == [["Fine"]] * 12
    assert max(open_calls) == 2


@pytest.mark.both_databases
async def test_a_spent_daily_cap_leaves_conversations_for_a_person(rig, model):
    await rig.start({"daily_tokens": 15})
    await rig.turn("one")
    await rig.restart()
    await rig.send("two")
    assert (await rig.replies())[-1] == "Your message is saved, and a person will answer it."
    assert "daily cap" in (await rig.conversation()).session.flag
    assert len(model.calls) == 1


async def test_the_responses_api_gets_its_phase_back_and_the_sender_no_commentary(rig, model):
    def said(text, phase):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    await rig.start({"api": "responses"})
    await rig.send("Where is it?")
    (await model.next_call()).raw({"output": [said("Let me see", "commentary"), said("Shipped", "final_answer")]})
    assert await rig.replies() == ["Shipped"]
    assert (await rig.turn("Thanks")).body["input"][1] == {
        "role": "assistant",
        "content": "Shipped",
        "phase": "final_answer",
    }


async def test_schemas_are_completed_for_providers_that_insist(rig, model, tmp_path):
    source = "import midrun\n@midrun.tool\ndef ship(size: tuple[int, int], extra: dict, items: list | None = None): ..."
    (tmp_path / "tools.py").write_text(source)
    await rig.start(tools=["tools.py"])
    properties = (await rig.turn("Hello")).body["tools"][0]["function"]["parameters"]["properties"]
    assert (properties["size"]["items"], properties["extra"]["properties"]) == ({}, {})
