import json
import sys
from pathlib import Path

import PIL.Image
import pytest

from tests.agent.test_mcp_tools import STDIO
from tests.fakes.model import echo
from tests.fakes.speech import FakeSpeech
from tests.fakes.telegram import TOKEN
from tests.processes import MEDIA, midrun, read_lines, start, write_config


async def test_normalize_prints_a_line_a_file_in_order(tmp_path):
    (tmp_path / "log.txt").write_text("line one\nline two")
    files = [MEDIA / "correction-ru.ogg", MEDIA / "order-1042.png", "missing.ogg", "log.txt"]
    result = await midrun(tmp_path, "normalize", *files, "--json", "--ocr", "--out", "ready")
    voice, image, missing, log = records = [json.loads(line) for line in result.out.splitlines()]
    assert (result.status, [record["file"] for record in records]) == (1, [*map(str, files)])
    assert (voice["kind"], voice["language"], "2048" in voice["text"], voice["error"]) == ("voice", "ru", True, None)
    assert ("Order 1042" in image["text"], Path(image["images"][0]).parent) == (True, tmp_path / "ready")
    assert max(PIL.Image.open(image["images"][0]).size) <= 1568
    assert (missing["error"], log["kind"], log["text"]) == ("the file is missing", "document", "line one\nline two")


async def test_the_same_file_is_never_transcribed_twice(tmp_path):
    (tmp_path / "copy.oga").write_bytes((MEDIA / "returns.ogg").read_bytes())
    async with FakeSpeech() as service:
        for _ in range(2):
            result = await midrun(
                tmp_path, "normalize", MEDIA / "returns.ogg", "copy.oga", MIDRUN_SPEECH__BASE_URL=service.url
            )
            assert result.out.count("Heard by the service.") == 2
    assert service.requests == 1


async def test_init_overwrites_nothing_and_its_recording_replays_beside_a_users_own_modules(tmp_path):
    (tmp_path / "agent.py").write_text("raise RuntimeError('the user’s own file was imported')")
    (tmp_path / "media").mkdir()
    (tmp_path / "media/__init__.py").write_text("raise RuntimeError")
    (tmp_path / ".gitignore").write_text("mine")
    assert "Kept your .gitignore" in (await midrun(tmp_path, "init")).out
    assert (tmp_path / ".gitignore").read_text() == "mine"
    assert (await midrun(tmp_path, "replay", "recordings")).status == 0
    [run] = read_lines(tmp_path / "midrun-out/runs.jsonl")
    assert ("9:00" in run["reply"], run["received_messages"]) == (True, 2)


async def test_chat_takes_more_while_the_agent_works_and_runs_shows_it(tmp_path, model):
    write_config(tmp_path, model={"base_url": model.base_url})
    chat = await start(tmp_path, "chat", "--session", "mine")
    chat.stdin.write(b"Where is it?\n")
    await model.next_call()
    chat.stdin.write(f"/file nowhere.png\n/file '{MEDIA / 'order-1042.png'}' it's this one\n".encode())
    call = await model.next_call()
    assert ("it's this one" in call.last, len(call.images)) == (True, 1)
    call.answer("On its way")
    out = (await chat.communicate(b""))[0].decode()
    assert all(shown in out for shown in ("nowhere.png: the file is missing", "joins the run", "On its way"))
    [run] = map(json.loads, (await midrun(tmp_path, "runs", "--json")).out.splitlines())
    assert (run["session"], run["mode"], run["received_messages"]) == ("mine", "test", 1)
    assert "On its way" in (await midrun(tmp_path, "runs")).out


@pytest.mark.both_databases
async def test_forget_erases_one_session_with_its_files_and_words(serve, model, tmp_path, database_url):
    model.script = echo
    server = await serve()
    (private := tmp_path / "private.txt").write_text("xylophonist")
    (common := tmp_path / "common.txt").write_text("price list")
    for number, (session, file) in enumerate([("-100", private), ("-100", common), ("other", common)]):
        await server.send("quokka" if session == "-100" else "hello", session, file)
        await server.replies(2 if number == 1 else 1, session)
    await server.send("a test", "-100", mode="test")
    assert "Choose one" in (await midrun(tmp_path, "forget", "-100")).err
    assert (await midrun(tmp_path, "forget", "-100", "--all")).status == 0
    assert (await midrun(tmp_path, "forget", "-100")).status == 2
    left = b"".join(path.read_bytes() for path in (tmp_path / ".midrun").rglob("*") if path.is_file())
    assert (b"quokka" in left, b"xylophon" in left, b"price list" in left) == (False, False, True)
    assert [json.loads(line)["session"] for line in (await midrun(tmp_path, "runs", "--json")).out.splitlines()] == [
        "other"
    ]


def capable(call):
    call.call_tools(("lookup_order", {"order_id": "1042"})) if call.tool_names else call.answer(
        "Green" if call.images else "ready"
    )


async def test_doctor_passes_a_sound_set_up_and_says_how_to_mend_a_broken_one(tmp_path, model, telegram):
    async with FakeSpeech() as service:
        settings = {"model": {"base_url": model.base_url}, "speech": {"base_url": service.url}}
        bot = {"token": TOKEN, "api_url": telegram.url, "allow": [1]}
        model.script = capable
        write_config(tmp_path, **settings, telegram=bot, agents={"default": {"mcp": {"shop": STDIO}}})
        sound = await midrun(tmp_path, "doctor")
        model.script = lambda call: call.answer("I ignore tools and images.")
        dead = {"command": sys.executable, "args": ["-c", "pass"]}
        settings["speech"] = {"language": "zz"}
        write_config(
            tmp_path, **settings, telegram=bot | {"token": "1:wrong-token"}, agents={"default": {"mcp": {"shop": dead}}}
        )
        broken = await midrun(tmp_path, "doctor")
    assert sound.status == 0, sound.out
    assert all(found in sound.out for found in ("calls tools", "sees images", "@shop_bot", "stock (read-only)"))
    assert (broken.status, broken.out.count("FAIL")) == (1, 5), broken.out
    assert all(fix in broken.out for fix in ("--jinja", "model.vision = false", "@BotFather", "by hand"))
    assert "wrong-token" not in broken.out + broken.err


async def test_doctor_sends_the_agents_real_tools_and_one_real_recording(tmp_path, model):
    model.script = lambda call: call.fail(400, "Bad schema for stock.") if "stock" in call.tool_names else capable(call)
    async with FakeSpeech() as service:
        settings = {"model": {"base_url": model.base_url}, "speech": {"base_url": service.url}}
        write_config(tmp_path, **settings, agents={"default": {"mcp": {"shop": STDIO}}})
        result = await midrun(tmp_path, "doctor")
    assert (result.status, "refuses the tools of agent default" in result.out, service.requests) == (1, True, 1)
