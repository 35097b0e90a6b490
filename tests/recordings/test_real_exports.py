"""Exports from other projects, against the counts that come with them."""

import json
from pathlib import Path

import pytest

EXPORTS = Path(__file__).parents[3] / "shared/data/exports"
pytestmark = pytest.mark.skipif(not EXPORTS.is_dir(), reason="the public test data is not beside the checkout")

# Timestamped lines that nobody wrote: notices, deleted messages, calls.
LEFT_OUT = {
    "android_en_dmy_media.txt": (1, 8, 2),
    "android_ru_dmy.txt": (1, 8, 2),
    "android_de_dmy.txt": (8, 0, 0),
    "android_en_dotted.txt": (2, 0, 0),
    "android_en_mixed_dates.txt": (3, 0, 0),
    "android_pt_br.txt": (0, 0, 0),
    "ios_en_mdy_12h.txt": (8, 0, 0),
    "ios_en_mdy_media.txt": (3, 2, 0),
    "ios_en_with_media.zip": (4, 0, 0),
    "ios_ru.zip": (3, 2, 0),
    **{f"ios_{language}.txt": (1, 2, 0) for language in ("es", "pt", "de", "ru", "ar")},
}


def read_json(name):
    return json.loads((EXPORTS / name).read_text(encoding="utf-8"))


def test_telegram_counts(desk):
    for name, expected in read_json("telegram/expected.json").items():
        counted = expected["counted_here"]
        channels = 1 if name == "account_2025-12" else 0  # it has one post
        found = desk.find(EXPORTS / "telegram" / name)
        assert found.errors == []
        assert len(found.chats) == counted["chats"] - channels, name
        lines = sum(len(chat.load()) for chat in found.chats)
        assert lines == counted["entries"] - counted["service"] - channels, name
        assert lines + found.left_out.total() == counted["entries"], name


@pytest.mark.parametrize("name", LEFT_OUT)
def test_whatsapp_counts(desk, name):
    timestamped = read_json("whatsapp/expected.json")[name]["counted_here"]["timestamped_lines"]
    assert len(desk.lines(EXPORTS / "whatsapp" / name)) == timestamped - sum(LEFT_OUT[name])
    assert desk.find(EXPORTS / "whatsapp" / name).left_out.total() == sum(LEFT_OUT[name])


def test_five_spellings_of_one_chat(desk):
    target = [tuple(row.values()) for row in reversed(read_json("whatsapp/chatminer_target.json"))]
    chats = desk.find(*EXPORTS.glob("whatsapp/chatminer_*.txt")).chats
    read = [[(line.at, line.sender, line.text.replace("\n", " ")) for line in chat.load()] for chat in chats]
    assert read == [target] * 5


@pytest.mark.parametrize("language", ["es", "pt", "de", "ru", "ar"])
def test_one_chat_reads_alike_in_every_language(desk, language):
    def outline(name):
        lines = desk.lines(EXPORTS / "whatsapp" / name)
        return [(line.at[:16], line.role, line.text[:8], line.file and line.file.kind) for line in lines]

    assert outline(f"ios_{language}.txt") == outline("ios_en_mdy_media.txt")


def test_the_whole_folder(desk):
    found = desk.find(EXPORTS)
    assert (len(found.chats), found.errors) == (33, [])
    files = [line.file for chat in found.chats for line in chat.load() if line.file and line.file.path]
    assert sorted(file.kind for file in files) == ["document", "image", "image", "voice", "voice", "voice"]
