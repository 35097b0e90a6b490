import asyncio
import logging
import re
import signal
import subprocess
import sys

import httpx
import pytest
from fastapi import FastAPI

import midrun
from tests.processes import API_TOKEN, MEDIA, ROOT, start
from tests.test_docs import blocks


async def echo(run):
    return " / ".join(message.text for message in run.messages)


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
async def test_the_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text(example := blocks((ROOT / page).read_text(), "python")[0])
    process = await start(tmp_path, "-W", "error", "example.py", command=[sys.executable])
    out, err = await process.communicate()
    assert (out.decode().strip(), err.decode()) == (re.search(r"print\(.*\)  # (.*)", example)[1], "")


def test_importing_midrun_loads_nothing_heavy():
    code = "import sys; known = set(sys.modules); import midrun; print(*set(sys.modules) - known)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    assert {name.partition(".")[0] for name in loaded.stdout.split()} - sys.stdlib_module_names == {"midrun"}


@pytest.mark.both_databases
async def test_an_app_leaves_the_program_as_it_found_it(shop, capsys):
    def state():
        loggers = [logging.getLogger(name) for name in (None, "midrun", "httpx", "asyncio")]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        loop = asyncio.get_running_loop()
        return (
            [(each.level, [*each.handlers]) for each in loggers],
            handlers,
            loop.get_exception_handler(),
            sys.excepthook,
        )

    before, tasks = state(), asyncio.all_tasks()
    await shop.start(handler=echo)
    await shop.send("Anybody there?")
    assert ((await shop.reply()).text, state()) == ("Anybody there?", before)
    listening = asyncio.ensure_future(anext(shop.app.replies("chat", after=1), "ended"))
    await asyncio.sleep(0)
    await shop.stop()
    assert (await listening, state(), capsys.readouterr()) == ("ended", before, ("", ""))
    assert asyncio.all_tasks() == tasks


@pytest.mark.both_databases
async def test_work_that_a_stop_cut_off_goes_on_at_the_next_start_and_replies_resume(shop):
    async def never(run):
        began.set()
        await asyncio.Future()

    began = asyncio.Event()
    await shop.start(handler=never)
    await shop.send("First.")
    await began.wait()
    await shop.stop()
    await shop.start(handler=echo)
    assert (await shop.reply()).text == "First."
    await shop.send("Second.", file=b"some bytes")
    await shop.reply()
    resumed = await anext(shop.app.replies("chat", after=1))
    assert (resumed.id, resumed.text) == (2, "Second.\nsome bytes")


async def test_it_mounts_into_fastapi_before_it_starts(tmp_path):
    app, api = midrun.App(echo, data_dir=tmp_path, http={"token": API_TOKEN}), FastAPI()
    api.mount("/support", app.asgi)
    headers = {"Authorization": f"Bearer {API_TOKEN}"}
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(api), base_url="http://shop/support", headers=headers
    ) as http:
        assert "lifespan" in (await http.get("/healthz")).json()["detail"]
        async with app:
            await http.post("/v1/messages", json={"session": "chat", "text": "Mounted?"})
            assert (await anext(app.replies("chat"))).text == "Mounted?"
            assert re.search(r'midrun_run_seconds_count.*"completed"', (await http.get("/metrics")).text)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "Give text, a file, or both"),
        ({"text": "Hi", "session": ""}, "session: String should have at least 1"),
        ({"text": ["Hi"]}, "text: Input should be a valid string"),
        ({"text": "x" * 100_001}, "at most 100000"),
        ({"text": "half \ud83d"}, "text: "),
        ({"text": "Hi", "colour": "red"}, "colour: there is no such field"),
        ({"text": "Hi", "agent": "sales"}, "no agent named 'sales'"),
        ({"text": "Hi", "context": {"db": object()}}, "context.db"),
        ({"text": "Hi", "context": {"notes": "x" * 4000}}, "at most 4,000"),
        ({"file": "missing.ogg"}, "no file at missing.ogg"),
        ({"file": 7}, "a path or as bytes, not as int"),
        ({"file": bytes(1_000_001)}, "larger than 1 MB"),
        ({"file": [b"x"] * 11}, "at most 10 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_input_names_its_cause_and_costs_nothing_else(shop, fields, cause):
    await shop.start({"http": {"max_upload_mb": 1}}, handler=echo)
    with pytest.raises(midrun.UserError, match=cause):
        await shop.app.send(**{"session": "chat"} | fields)
    await shop.send("Still there?")
    assert (await shop.reply()).text == "Still there?"


async def test_a_wrong_set_up_names_its_cause(tmp_path):
    with pytest.raises(midrun.UserError, match="modle: there is no such setting"):
        midrun.App(modle={})
    with pytest.raises(midrun.UserError, match="not running"):
        await midrun.App(echo).send("chat", "Hi")
    with pytest.raises(midrun.UserError, match="must be an async function"):
        await midrun.App(lambda run: "Hi", data_dir=tmp_path).__aenter__()
    async with midrun.App(echo, data_dir=tmp_path):
        with pytest.raises(midrun.UserError, match="already running"):
            await midrun.App(echo, data_dir=tmp_path).__aenter__()


def test_normalize_needs_no_app_and_keeps_nothing(tmp_path, monkeypatch):
    async def read():
        photo = (MEDIA / "order-1042.png").read_bytes()
        sources = [photo, photo, MEDIA / "correction.ogg", b"\x00\x01\x02" * 9]
        return await asyncio.gather(*map(midrun.normalize, sources))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    photo, again, note, junk = asyncio.run(read())
    assert (photo.kind, "1042" in photo.text, photo.images[0].media_type[:6]) == ("image", True, "image/")
    assert (again.text, note.kind, note.language, note.error) == (photo.text, "voice", "en", None)
    assert ("1057" in note.text, bool(junk.error), list(tmp_path.iterdir())) == (True, True, [])
