import json
import re
import signal
from xml.etree import ElementTree

import pytest

from tests.fakes.model import echo
from tests.fakes.server import SHARED
from tests.processes import MEDIA, SAMPLES, midrun, read_lines, start, write_config, write_lines


def shop_assistant(call):
    """Looks up the order last named, and then reports on it."""
    order = re.findall(r"\b\d{4}\b", "\n".join(str(m["content"])[:300] for m in call.messages if m["role"] == "user"))[
        -1
    ]
    if known := [json.loads(result) for result in call.results if order in result]:
        call.answer(f"Order {order} is {known[0]['status']}.")
    else:
        call.call_tools(("lookup_order", {"order_id": order}))


@pytest.mark.parametrize(
    ("name", "wrong", "right"), [("correction", "1042", "1057"), ("correction-ru", "2031", "2048")]
)
async def test_the_sample_correction_looks_up_both_orders_and_answers_once(tmp_path, model, name, wrong, right):
    model.script, model.check_spec = shop_assistant, False
    arguments = ("--config", SAMPLES / "midrun.toml", "replay", MEDIA / f"{name}.jsonl")
    result = await midrun(
        tmp_path, *arguments, MIDRUN_MODEL__BASE_URL=model.base_url, MIDRUN_DATA_DIR=str(tmp_path / "d")
    )
    assert result.status == 0, result.err
    [run] = read_lines(tmp_path / "midrun-out/runs.jsonl")
    assert [call["arguments"]["order_id"] for call in run["tool_calls"]] == [wrong, right]
    assert (run["reply"].split()[1], run["received_messages"]) == (right, 2)
    messages = read_lines(tmp_path / "midrun-out/messages.jsonl")
    assert [(each["kind"], each["delivered"]) for each in messages] == [
        ("text", False),
        ("image", True),
        ("voice", True),
    ]
    for shown in ("starts a run", "joins the run", "heard", f'lookup_order(order_id="{right}")', run["reply"]):
        assert shown in result.out


async def test_with_no_model_named_the_samples_play_and_a_key_lying_around_is_not_used(tmp_path, model):
    around = {"OPENAI_API_KEY": "sk-around", "OPENAI_BASE_URL": model.base_url, "MIDRUN_DATA_DIR": str(tmp_path / "d")}
    write_config(tmp_path, agents={"default": {"knowledge": str(SAMPLES / "knowledge")}})
    result = await midrun(tmp_path, "replay", MEDIA, **around)
    assert model.calls == []  # The expectations of tool calls fail here, and are left out by --no-model.
    sample = ("replay", MEDIA, "--config", SAMPLES / "midrun.toml", "--no-model")
    assert (await midrun(tmp_path, *sample, **around)).status == 0
    assert "built-in responder" in result.out
    assert len(read_lines(tmp_path / "midrun-out/runs.jsonl")) == 5


async def test_no_model_leaves_the_named_model_alone_and_expects_only_what_needs_none(replay, model):
    expect = {"contains": "Friday", "tools": ["lookup_order"], "replies": 1}
    result = await replay({"text": "Where is 7?", "expect": expect}, arguments=["--no-model"])
    assert (result.status, model.calls, result.runs[0]["model"]) == (0, [], "built-in responder")
    assert "1 expectation checked.\n2 expectations not checked" in result.out
    assert (await replay({"text": "Hi", "expect": {"replies": 2}}, arguments=["--no-model"])).status == 1


async def test_the_first_conversation_is_printed_first_and_the_others_as_they_end(tmp_path, model):
    write_config(tmp_path, model={"base_url": model.base_url})
    for name in ("a", "a-slow", "b"):
        write_lines(tmp_path / f"{name}.jsonl", {"text": name})
    model.script = lambda call: echo(call) if call.last == "b" else None
    process = await start(tmp_path, "replay", ".")
    await model.until(lambda: len(model.calls) == 3)
    calls = {call.last: call for call in model.calls}
    echo(calls["a"])
    printed = await process.stdout.readuntil(b"You said: b")
    echo(calls["a-slow"])
    assert (b"You said: a" in printed, b"You said: a-slow" in (await process.communicate())[0]) == (True, True)


async def test_gaps_count_while_busy_and_idle_time_is_skipped(replay, model):
    model.script = lambda call: None if call.last == "today?" else echo(call)
    result = await replay({"at": 0, "text": "today?"}, {"at": 0.3, "text": "tomorrow"}, {"at": 86400, "text": "thanks"})
    assert [run["received_messages"] for run in result.runs] == [1, 0]
    assert [(each["at"], each["delivered"]) for each in result.messages] == [(0, False), (0.3, True), (86400, False)]


async def test_a_bursts_last_file_is_held_like_any_other(replay, model, tmp_path):
    (tmp_path / "note.txt").write_text("1057")
    [run] = (await replay({"at": 0, "text": "It is"}, {"at": 0, "file": "note.txt"})).runs
    assert run["seconds"] >= 0.15


async def test_bad_files_become_notes_and_the_burst_is_answered(replay, tmp_path):
    files = {"empty.ogg": b"", "corrupt.ogg": b"OggS\0\2" + bytes(99), "what.bin": bytes(range(256)) * 9}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    result = await replay(
        *({"at": 0, "file": name} for name in [*files, "missing.png", "../x"]), {"at": 0, "text": "Well?"}
    )
    assert result.status == 0
    assert [bool(each["error"]) for each in result.messages] == [True] * 5 + [False]
    [run] = result.runs
    assert run["reply"].count("could not be read") == 5


@pytest.mark.parametrize(("arguments", "seen"), [((), "From the team"), (["--own-history"], "You said: one")])
async def test_later_turns_see_the_teams_answer_unless_asked_otherwise(replay, model, arguments, seen):
    lines = [{"at": 0, "text": "one"}, {"at": 0, "role": "team", "text": "From the team"}, {"at": 0, "text": "two"}]
    result = await replay(*lines, arguments=arguments)
    assert model.calls[-1].text.splitlines() == ["one", seen, "two"]
    assert [each["role"] for each in result.messages] == ["customer", "team", "customer"]


async def test_side_effects_are_withheld_and_live_data_is_untouched(replay, model, tmp_path):
    (tmp_path / "tools.py").write_text("import midrun\n@midrun.tool\ndef cancel_order(): open('ran', 'w').close()")
    write_config(tmp_path, model={"base_url": model.base_url}, agents={"default": {"tools": ["tools.py"]}})
    model.script = lambda call: echo(call) if call.results else call.call_tools(("cancel_order", {}))
    assert (await replay({"text": "Cancel"})).runs[0]["tool_calls"][0]["status"] == "withheld"
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / ".midrun").exists()
    await replay(arguments=["--live-tools"])
    assert (tmp_path / "ran").exists()


async def test_expectations_set_the_exit_status_and_write_junit(replay, model, tmp_path):
    asks = ("hand_to_person", {"summary": "7"})
    model.script = lambda call: call.call_tools(asks) if call.last == "help" else echo(call)
    met = {
        "contains": "ASKED",
        "lacks": "hello",
        "replies": 1,
        "tools": [{"name": asks[0], "arguments": {"summary": 7}}],
    }
    lines = [{"at": 0, "text": "hello", "expect": {"replies": 1}}, {"at": 99, "text": "help", "expect": met}]
    assert (await replay(*lines)).status == 0
    result = await replay(*lines, {"at": 199, "text": "<b>\x01", "expect": {"contains": "bye", "tools": [asks[0]]}})
    assert (result.status, "reply contains “bye”, but the reply was" in result.err) == (1, True)
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("7", "2", "0")


async def test_one_bad_conversation_is_reported_and_only_it_is_played_again(replay, model):
    model.script = lambda call: call.fail(500) if call.last == "b" else echo(call)
    result = await replay(*({"session": name, "text": name} for name in "abc"))
    assert (result.status, [run["status"] for run in result.runs]) == (1, ["completed", "failed", "completed"])
    model.script = echo
    assert (await replay()).status == 0
    assert len(model.calls) == 4


async def test_a_malformed_recording_is_refused_with_its_file_and_line(tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"text": "fine"}\n{"text": \n')
    result = await midrun(tmp_path, "replay", "chat.jsonl")
    assert (result.status, bool(re.search(r"chat\.jsonl\D+2", result.err))) == (2, True), result.err


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
async def test_a_broken_replay_resumes_to_the_same_output_and_a_changed_config_does_not(replay, model, tmp_path, how):
    lines = [{"session": f"s{number}", "at": at, "text": f"{number} at {at}"} for at in (0, 99) for number in range(12)]
    whole = await replay(*lines)

    async def break_half_way():
        model.calls.clear()
        model.script = lambda call: None if call.last == "6 at 99" else echo(call)
        process = await start(tmp_path, "replay", "chat.jsonl", "--out", "out", "--jobs", 1)
        await model.until(lambda: len(model.calls) == 14)
        process.send_signal(how)
        assert b"Traceback" not in (await process.communicate())[1]
        model.calls.clear()
        model.script = echo

    await break_half_way()
    resumed = await replay()
    assert len(model.calls) == 12
    assert resumed.messages == whole.messages
    assert [run | {"seconds": 0} for run in resumed.runs] == [run | {"seconds": 0} for run in whole.runs]
    await break_half_way()
    write_config(tmp_path, model={"name": "other", "base_url": model.base_url})
    await replay()
    assert len(model.calls) == 24


async def test_no_agent_gives_transcripts_only_and_terminal_codes_stay_out(replay, model, tmp_path):
    (tmp_path / "note.ogg").write_bytes((MEDIA / "returns.ogg").read_bytes())
    result = await replay({"at": 0, "file": "note.ogg"}, {"at": 1, "text": "[red]\x1b[2J"}, arguments=["--no-agent"])
    assert (result.runs, model.calls) == ([], [])
    assert "[voice note.ogg] How long do I have to return an item?" in (tmp_path / "out/transcripts.txt").read_text()
    assert ("[red]" in result.out, "\x1b" in result.out) == (True, False)


async def test_a_speech_model_that_does_not_load_stops_the_replay(tmp_path):
    result = await midrun(tmp_path, "replay", MEDIA / "questions.jsonl", MIDRUN_SPEECH__LANGUAGE="zz")
    assert (result.status, "check the [speech] settings" in result.err) == (2, True)


async def test_one_session_name_in_two_recordings_is_two_sessions(tmp_path, model):
    model.script = lambda call: call.answer(call.text)
    (folder := tmp_path / "chats").mkdir()
    write_config(folder, model={"base_url": "http://127.0.0.1:9/never-read"})
    for name in "ab":
        write_lines(folder / f"{name}.jsonl", {"session": "chat", "text": name})
    await midrun(tmp_path, "replay", folder, MIDRUN_MODEL__BASE_URL=model.base_url)
    assert [run["reply"] for run in read_lines(tmp_path / "midrun-out/runs.jsonl")] == ["a", "b"]


@pytest.mark.skipif(not (SHARED / "data/exports").exists(), reason="the public exports are not beside the checkout")
async def test_every_public_export_replays(tmp_path):
    result = await midrun(tmp_path, "replay", SHARED / "data/exports")
    assert result.status == 0, result.err
    runs = read_lines(tmp_path / "midrun-out/runs.jsonl")
    customers = [each for each in read_lines(tmp_path / "midrun-out/messages.jsonl") if each["role"] == "customer"]
    assert sum(run["received_messages"] + 1 for run in runs) == len(customers) > 200
