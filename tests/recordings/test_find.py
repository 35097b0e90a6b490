import io
import json
import random
import struct
import zipfile

import pytest

from midrun.intake.recordings import archives

JSONL = (
    '{"session": "a", "at": "2025-03-14T09:30:00", "text": "Где заказ?", "id": 1}\n'
    '{"session": "a", "at": "2025-03-14 09:31", "file": "a.ogg", "expect": {"tools": [{"name": "x"}]}}\n'
)
WHATSAPP = (
    "[14/03/2025, 9:30:00 PM] Анна: Где заказ?\nвторая строка\n"
    "\u200e[15/03/2025, 9:31:00 AM] Shop: \u200e<attached: 00000001-PHOTO.jpg>\n"
)
ENTRY = {"id": 1, "type": "message", "date": "2025-03-14T09:30:00", "from": "Анна", "from_id": "user1"}
MESSAGES = [ENTRY | {"text": ["Где", {"text": " заказ?"}]}, ENTRY | {"date_unixtime": "9", "photo": "a.jpg"}]
TELEGRAM = json.dumps({"chats": {"list": [{"id": 1, "messages": MESSAGES}]}}, indent=1, ensure_ascii=False)
SAMPLES = {"a.jsonl": JSONL, "b.txt": WHATSAPP, "c.json": TELEGRAM}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def names(found):
    assert found.errors == []
    return [chat.recording.name for chat in found.chats]


@pytest.mark.parametrize("sample", SAMPLES)
def test_formats_are_known_by_content(desk, sample):
    expected = desk.lines(desk.write(sample, SAMPLES[sample]))
    for name in ("x.jsonl", "x.txt", "x.json", "x.zip", "x"):
        desk.write(f"{name}-folder/{name}", SAMPLES[sample])
        assert desk.lines(desk.folder / f"{name}-folder") == expected
    assert desk.lines(desk.write("packed.bin", zipped({sample: SAMPLES[sample]}))) == expected


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \n"])
def test_ways_of_saving_change_nothing(desk, sample, encoding, line_end):
    saved = f"\n{SAMPLES[sample]}\n\n".replace("\n", line_end).encode(encoding)
    assert desk.lines(desk.write(f"saved/{sample}", saved)) == desk.lines(desk.write(sample, SAMPLES[sample]))


def test_order_is_as_named_then_sorted_and_nothing_is_read_twice(desk):
    paths = [desk.write(name, text) for name, text in SAMPLES.items()]
    desk.write("a.zip", zipped({"_chat.txt": WHATSAPP}))
    assert names(desk.find(paths[2], desk.folder, paths[0], desk.folder)) == ["c.json", "a.jsonl", "a.zip", "b.txt"]


def test_a_folder_has_much_that_is_no_recording(desk):
    desk.jsonl({"file": "sent/log.jsonl"}, {"file": "another.txt"}, {"file": "bundle.zip"})
    desk.write("sent/log.jsonl", "broken")
    desk.write("bundle.zip", b"PK\3\4 broken")
    for name in ("another.txt", ".hidden/a.txt", "skipped/a.txt", "server.log"):
        desk.write(name, WHATSAPP)
    for name in ("out/messages.jsonl", "out/runs.jsonl", "out/report.html", "notes.txt", "photo.jpg"):
        desk.write(name, b"\xff\xd8 other")
    desk.write("prompt.json", '{"messages": [{"role": "user", "content": "hi"}]}')
    desk.write("photos.zip", zipped({"a.jpg": "picture"}))
    outside = desk.folder.parent / "outside.txt"
    outside.write_text(WHATSAPP, encoding="utf-8")
    (desk.folder / "link.txt").symlink_to(outside)
    assert names(desk.find(skip=[desk.folder / "skipped"])) == ["chat.jsonl"]


def test_what_cannot_be_read_is_an_error_and_the_rest_is_found(desk):
    notes = desk.write("other/notes.txt", "hello")
    desk.write("chats/bad.jsonl", "hello")
    desk.write("chats/good.jsonl", JSONL)
    found = desk.find(notes.parent, notes, desk.folder / "gone", desk.folder / "chats")
    assert len(found.chats) == 1
    causes = ["no recording found", "not a recording", "no such file", "bad.jsonl, line 1"]
    assert all(cause in str(error) for cause, error in zip(causes, found.errors, strict=True))


def test_a_zip_of_zips_has_unique_sessions_and_its_media(desk):
    inner = zipped({"_chat.txt": WHATSAPP, "00000001-PHOTO.jpg": "picture", "__MACOSX/._chat.txt": "\0"})
    path = desk.write("all.zip", zipped({"one/Ann.zip": inner, "two\\Ann.zip": inner}))
    found = desk.find(path)
    assert [(chat.recording, chat.session) for chat in found.chats] == [(path, "Ann"), (path, "Ann (2)")]
    assert found.chats[1].load()[1].file.path.read_text() == "picture"


def test_zip_entries_never_land_outside(desk):
    absolute = desk.folder.parent / "escaped.txt"
    entries = {"../../../escaped.txt": "x", "..\\..\\escaped.txt": "x", str(absolute): "x", "a.jsonl": JSONL}
    found = desk.find(desk.write("a.zip", zipped(entries)))
    assert names(found) == ["a.zip"]
    assert sum("outside the zip" in remark for remark in found.remarks) == 3
    assert list(desk.folder.parent.rglob("*escaped.txt")) == []


def test_limits_of_a_zip(desk, monkeypatch):
    monkeypatch.setattr(archives, "ALLOWANCE_BYTES", 1024**2)
    monkeypatch.setattr(archives, "MAX_ENTRIES", 5)
    large = zipped({"a.jsonl": JSONL, "zeros": bytes(700_000)})
    refused = {
        "limit of 1 MB": zipped({"zeros": bytes(2 * 1024**2)}),
        "b.zip: the zip unpacks to more": zipped({"a.zip": large, "b.zip": large}),
        "more than 5 files": zipped(dict.fromkeys("abcdef", "x")),
        "zips are nested": zipped({"a.zip": zipped({"b.zip": large})}),
        "folders nested": zipped({"a/" * 2000 + "b": "x"}),
        "compression method": zipped({"a.jsonl": JSONL}, zipfile.ZIP_BZIP2),
        "damaged": large[:-30],
    }
    for cause, content in refused.items():
        assert cause in desk.error(desk.write("a.zip", content))


def test_a_header_that_understates_the_size_does_not_lift_the_limit(desk):
    size = 5_000_000
    lying = zipped({"zeros": bytes(size)}).replace(struct.pack("<I", size), struct.pack("<I", 100))
    assert "damaged" in desk.error(desk.write("a.zip", lying))
    assert sum(path.stat().st_size for path in desk.scratch.rglob("zeros")) <= 100


@pytest.mark.parametrize("sample", [*SAMPLES, "d.zip"])
def test_mutated_files_give_chats_or_errors(desk, sample):
    chance = random.Random(sample)
    original = SAMPLES[sample].encode() if sample in SAMPLES else zipped(SAMPLES)
    pieces = [b"", b"\0", b"\xff", b"\n", b'"', b"{", b"[", b"]", b":", b"-", b"0", b"99", b"null", b"\\ud800"]
    for _ in range(250):
        data = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(data))
            piece = chance.choice([*pieces, chance.randbytes(1)])
            data[place : place + chance.choice([0, len(piece), 4])] = piece
        found = desk.find(desk.write(sample, bytes(data)))
        assert found.chats or found.errors or found.remarks
        assert all(sample in str(error) for error in found.errors)
        for chat in found.chats:
            clock = [line.seconds for line in chat.load()]
            assert clock and clock == sorted(clock)
