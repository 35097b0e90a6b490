"""Which files are read, and what `doctor` says of the rest."""

import os
import shutil
import zipfile

import openpyxl
from PIL import Image

from midrun.commands.doctor_agents import check_agents
from midrun.intake import knowledge_files
from midrun.media.speech import SpeechOptions, open_transcriber
from tests.fakes.embeddings import KEY
from tests.fakes.speech import FakeSpeech
from tests.knowledge.helpers import sources
from tests.processes import MEDIA


async def findings(settings):
    return [f"{each.state} {each.text}" async for each in check_agents(settings)]


async def test_every_format_of_the_intake_is_read_and_only_once(start, folder, monkeypatch):
    (folder / "page.html").write_text("<html><body><h1>Kettles</h1><script>zebra()</script><p>They whistle.</p></html>")
    (folder / "mail.eml").write_text("From: a@example.com\nTo: b@example.com\nSubject: Trays\n\nThey are bamboo.\n")
    (folder / "prices.CSV").write_bytes("\ufeffitem;price\r\n\r\nstrainer;4\r\n".encode())
    book = openpyxl.Workbook()
    book.active.append(["samovar", 90])
    book.save(folder / "stock.xlsx")
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.writestr("cosy.txt", "Cosies are knitted.")
    shutil.copy(MEDIA / "order-1042.png", folder / "picture.png")
    Image.open(MEDIA / "order-2031-ru.png").convert("RGB").save(folder / "scan.pdf")
    shutil.copy(MEDIA / "returns.ogg", folder / "note.ogg")
    expected = {"whistle": "page.html", "bamboo": "mail.eml", "strainer": "prices.CSV", "samovar": "stock.xlsx"}
    expected |= {"knitted": "more.zip", "1042": "picture.png", "2031": "scan.pdf", "heard": "note.ogg"}
    async with FakeSpeech() as speech:
        transcriber = open_transcriber(SpeechOptions(base_url=f"{speech.url}/v1"))
        knowledge = start(transcriber=transcriber)
        assert {query: "".join(await sources(knowledge, query)) for query in expected} == expected
        await transcriber.close()
    assert await sources(knowledge, "zebra") == []
    monkeypatch.delattr(knowledge_files, "_see")
    knowledge = start()
    assert {query: "".join(await sources(knowledge, query)) for query in expected} == expected


async def test_doctor_names_every_file_that_is_skipped(settings_with, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(knowledge_files, "MAX_CHARS", 100)
    (folder / "old").mkdir()
    (folder / "old" / "torn.pdf").write_bytes(b"%PDF-1.4 and no more")
    (folder / "empty.md").touch()
    (folder / "long.txt").write_text("word " * 50)
    (folder / ".draft.md").write_text("Not yet.")
    (folder / "tools.py").write_text("print()")
    (folder / "gone.md").symlink_to(tmp_path / "nowhere")
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.txt")
    shutil.copy(MEDIA / "returns.ogg", folder / "note.ogg")
    found = await findings(settings_with())
    assert "ok passages: 4, from files: 4" in found
    assert [line.partition(":")[0] for line in found if "skipped" in line] == [
        "note .draft.md is skipped",
        "note empty.md is skipped",
        "FAIL gone.md is skipped",
        "note long.txt is partly skipped",
        "note loop is skipped",
        "note note.ogg is skipped",
        "FAIL old/torn.pdf is skipped",
        "note pipe.txt is skipped",
        "note tools.py is skipped",
    ]


async def test_doctor_tries_a_service_and_downloads_nothing(settings_with, folder, service, tmp_path, monkeypatch):
    assert (await findings(settings_with(service.settings)))[-1] == "ok fake-embedding answers"
    assert (
        "The model other does not exist" in (await findings(settings_with(service.settings | {"model": "other"})))[-1]
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "models"))
    assert (await findings(settings_with({})))[-1].endswith("is downloaded at first use (0.6 GB)")
    assert not (tmp_path / "models").exists()


async def test_a_whole_project_as_the_folder_gives_no_secret_or_customer_s_file_away(start, service, tmp_path):
    (tmp_path / "midrun.toml").write_text("password = 'swordfish'")
    (tmp_path / "compose.yaml").write_text(f"swordfish: {KEY}")
    (tmp_path / ".midrun" / "files").mkdir(parents=True)
    (tmp_path / ".midrun" / "files" / "letter.txt").write_text("swordfish")
    found = await start(service.settings, ".").search("swordfish", 10)
    assert [(each.source, each.text) for each in found] == [("compose.yaml", "swordfish: [secret]")]


async def test_doctor_leaves_a_handler_s_unused_knowledge_alone(settings_with):
    async def answer(run):
        return "Hello"

    settings = settings_with({}, "nowhere")
    settings.agents["default"].handler = answer
    assert await findings(settings) == ["ok valid", "ok its handler loads"]
