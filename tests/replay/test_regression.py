"""Replay as a regression test: expectations, recorded responses, and what a recording can say."""

import json
from xml.etree import ElementTree

from midrun.replay.judge import CRITERION
from tests.fakes.model import echo
from tests.fakes.telegram import TOKEN
from tests.processes import midrun, read_lines, write_config

TOOLS = """
import midrun

def check(order: int, caller: midrun.Caller) -> str:
    if order == 7:
        raise midrun.NothingDone("It has shipped.")
    return f"Cancelled for {caller.sender_id}, on the {caller.context['plan']} plan."

@midrun.tool(double=check)
def cancel(order: int, caller: midrun.Caller) -> str:
    open("ran", "w").close()
"""
BOT = """
import midrun

@midrun.tool(approve=True)
def refund() -> str: ...

async def answer(run):
    message = run.messages[-1]
    if message.text == "Refund":
        return await run.call(refund)
    if message.text == "A person":
        await run.hand_to_person("Asked")
    if message.text == "Thanks":
        return None
    if message.press:
        return f"You pressed {message.press.label}"
    return midrun.Reply("Which?", files=[midrun.File(b"tea", "menu.txt")], buttons=["Green", "Black"])
"""


def shop(call):
    if call.system == CRITERION:
        call.answer(f"Reason: so it reads\nGrade: {'met' if 'Criterion: Is kind' in call.last else 'not met'}")
    elif call.messages[-1]["role"] == "tool":
        call.answer(call.last)
    elif "Cancel" in call.last:
        call.call_tools(("cancel", {"order": int(call.last[-1])}))
    elif "person" in call.last:
        call.call_tools(("hand_to_person", {"summary": "?"}))
    else:
        echo(call)


def configure(folder, model, **agent):
    (folder / "tools.py").write_text(TOOLS)
    write_config(folder, model=model, agents={"default": {"tools": ["tools.py"], **agent}})


def spaced(*lines):
    return [line | {"at": 99 * number} for number, line in enumerate(lines)]


async def test_each_kind_of_expectation_can_hold_and_can_fail(replay, model, tmp_path):
    configure(tmp_path, {"base_url": model.base_url})
    model.script = shop
    cancels = {"name": "cancel", "arguments": {"order": 5}}
    holds = [
        {"text": "Hi", "sender_id": 42, "context": {"plan": "gold"}, "expect": {"tools": [], "judge": "Is kind"}},
        {"text": "Cancel 5", "expect": {"tools": [cancels], "contains": "for 42, on the gold plan", "handoff": False}},
        {"text": "Cancel 7", "expect": {"contains": "has shipped", "no_tools": "hand_to_person"}},
        {"text": "A person", "expect": {"handoff": True}},
    ]
    fails = [
        {"text": "Cancel 6", "expect": {"tools": [], "handoff": True}},
        {"text": "Cancel 6", "expect": {"tools": [cancels], "no_tools": ["cancel"], "buttons": "Yes"}},
        {"text": "A person", "expect": {"no_tools": True, "handoff": False, "judge": ["Names a price"]}},
    ]
    result = await replay(*spaced(*holds, *fails))
    cases = ElementTree.parse(tmp_path / "out/junit.xml").findall("testsuite/testcase")
    assert [bool(len(case)) for case in cases] == [False] * 8 + [True] * 8
    assert (result.status, (tmp_path / "ran").exists()) == (1, False)
    assert "“Names a price”, but the judge said: so it reads." in result.err


async def test_responses_are_recorded_once_and_played_back_without_a_key_until_a_request_changes(
    replay, model, tmp_path
):
    configure(tmp_path, {"name": "gpt"})
    model.script = shop
    lines = [
        {"at": 0, "text": "Hello", "context": {"plan": "gold"}},
        {"at": 2, "text": "Cancel 5", "expect": {"contains": "Cancelled", "judge": "Is kind", "replies": 1}},
        *({"session": name, "text": "Hi"} for name in "ab"),
    ]
    record = {"arguments": ["--record", "saved.json"], "MIDRUN_MODEL__BASE_URL": model.base_url, "TZ": "Asia/Tokyo"}
    first = await replay(*lines, **record, MIDRUN_MODEL__API_KEY="sk-the-secret-key")
    saved = json.loads((tmp_path / "saved.json").read_text())
    assert (first.status, len(model.calls), len(saved["responses"]), "secret" in str(saved)) == (0, 4, 4, False)

    again = await replay(arguments=["--playback", "saved.json"], TZ="America/Lima")
    assert (again.status, len(model.calls)) == (0, 4), again.err
    assert [run | {"seconds": 0} for run in again.runs] == [run | {"seconds": 0} for run in first.runs]

    lines[-1]["text"] = "Good day"
    changed = await replay(*lines, arguments=["--playback", "saved.json"])
    assert changed.status == 1
    assert "-user: Hi\n+user: Good day" in changed.err and "1 request had changed" in changed.err
    assert ((await replay(**record)).status, len(model.calls)) == (0, 5)

    refused = await replay(arguments=["--record", "chat.jsonl"], MIDRUN_MODEL__BASE_URL=model.base_url)
    assert (refused.status, "not a file of responses" in refused.err) == (2, True)


async def test_a_function_answers_with_files_buttons_approvals_and_silence(replay, model, tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    write_config(tmp_path, agents={"default": {"handler": "bot.py:answer"}})
    result = await replay(
        *spaced(
            {"text": "Tea", "expect": {"buttons": "green"}},
            {"press": "black", "expect": {"contains": "You pressed Black"}},
            {"press": "Red", "expect": {"contains": "Which?"}},
            {"text": "Thanks", "expect": {"replies": 0}},
            {"text": "A person", "expect": {"handoff": True}},
            {"text": "Refund", "expect": {"tools": ["refund"]}},
        )
    )
    assert result.status == 0, result.err
    first, silent, waiting = result.runs[0], result.runs[3], result.runs[5]
    assert (first["files"], first["buttons"], silent["reply"]) == (["menu.txt"], ["Green", "Black"], None)
    assert waiting["tool_calls"][0]["status"] == "waiting"
    assert [line.get("press") for line in result.messages[:3]] == [None, True, None]
    for shown in ("[file menu.txt]", "[1] Green  [2] Black", "(pressed) Black", "no answer", "needs approval"):
        assert shown in result.out
    assert "built-in" not in result.out


async def test_a_recording_goes_to_its_own_agent_with_its_commands_and_dates(replay, model, tmp_path):
    agents = {"default": {"instructions": "Support."}, "sales": {"instructions": "Sales."}}
    write_config(tmp_path, model={"base_url": model.base_url}, agents=agents, timezone="Europe/Berlin")
    lines = [{"agent": "sales", "text": "Secret"}, {"command": "new"}, {"text": "Hello"}]
    dated = [line | {"at": f"2025-03-14T09:{at}0"} for at, line in enumerate(lines)]
    result = await replay(*dated, {"session": "other", "agent": "gone", "text": "Hi"})
    assert [call.system[:6] for call in model.calls] == ["Sales."] * 2
    assert ("Secret" in model.calls[1].text, "Friday 2025-03-14 09:20" in str(model.calls[1].messages)) == (False, True)
    assert (result.status, "recorded with the agent 'gone'" in result.err) == (1, True)


async def test_a_downloaded_recording_is_played_as_it_was(tmp_path, serve, telegram, model):
    model.script = echo
    sales = {"instructions": "Sales.", "telegram": {"token": TOKEN}}
    server = await serve(telegram={"token": ""}, agents={"default": {}, "sales": sales})
    command = {"text": "/new", "entities": [{"type": "bot_command", "offset": 0, "length": 4}]}
    for count, fields in enumerate([{"text": "Secret"}, command, {"text": "Hello"}], 1):
        telegram.write(**fields)
        await telegram.replies(count)
    (tmp_path / "a.zip").write_bytes((await server.http.get("/v1/sessions/1/recording?agent=sales")).content)
    model.calls.clear()
    assert (await midrun(tmp_path, "replay", "a.zip")).status == 0
    assert [(call.system[:6], "Secret" in call.text) for call in model.calls] == [("Sales.", True), ("Sales.", False)]
    assert read_lines(tmp_path / "midrun-out/messages.jsonl")[2]["text"] == "/new"
