import random
import tracemalloc

import pytest

from midrun.intake.recordings.values import Expect, ExpectedCall


def test_every_key_is_read(desk):
    voice = desk.write("notes/one.ogg", b"sound")
    expect = {
        "contains": "shipped",
        "lacks": ["sorry", 1042],
        "tools": ["search", {"name": "order", "arguments": {"number": 7}}],
        "replies": 1,
    }
    first, second = desk.lines(
        desk.jsonl(
            {"session": 5, "at": 0, "id": 1, "from": "Ann", "file": "notes\\one.ogg", "text": None},
            {"session": "5", "at": 2.5, "text": "hi", "role": "Team", "reply_to": 1.0, "edits": 1, "expect": expect},
        )
    )
    assert (first.id, first.at, first.sender, first.role, first.text) == ("1", 0, "Ann", "customer", "")
    assert (first.file.path, first.file.kind, first.file.name) == (voice.resolve(), "voice", "one.ogg")
    assert (second.seconds, second.role, second.reply_to, second.edits) == (2.5, "team", "1", "1")
    calls = (ExpectedCall("search"), ExpectedCall("order", {"number": 7}))
    assert second.expect == Expect(("shipped",), ("sorry", "1042"), calls, 1)


def test_session_defaults_to_the_file_name(desk):
    assert [chat.session for chat in desk.find(desk.jsonl({"text": "hi"}, name="refund.jsonl")).chats] == ["refund"]


def test_lines_are_sorted_only_when_all_have_times(desk):
    rows = [{"at": 5, "text": "a"}, {"at": 0, "text": "b"}, {"at": 0, "text": "c"}]
    assert [line.text for line in desk.lines(desk.jsonl(*rows))] == ["b", "c", "a"]
    lines = desk.lines(desk.jsonl({"text": "x"}, *rows, {"text": "y"}))
    assert [(line.text, line.at, line.seconds) for line in lines] == [
        ("x", 5, 5),
        ("a", 5, 5),
        ("b", 0, 5),
        ("c", 0, 5),
        ("y", 0, 5),
    ]


def test_repeated_ids_stay_and_made_up_ones_collide_with_none(desk):
    path = desk.jsonl({"text": "a"}, {"id": "#1", "text": "b"}, {"id": "#1", "text": "b"})
    assert [line.id for line in desk.lines(path)] == ["##1", "#1", "#1"]


@pytest.mark.parametrize(
    "at",
    [
        1741944600,
        "1741944600",
        "2025-03-14T09:30:00",
        "2025-03-14 09:30",
        "2025-03-14t09:30:00z",
        "2025-03-14T12:30:00.000+03:00",
        "20250314T093000Z",
        "2025-03-14 09:30:00 UTC",
        "2025/3/14 9:30",
        "14.03.2025 09:30",
        "3/14/2025 9:30 AM",
        "Fri, 14 Mar 2025 10:30:00 +0100",
    ],
)
def test_spellings_of_a_time(desk, at):
    assert desk.lines(desk.jsonl({"at": at, "text": "hi"}))[0].seconds == 1741944600


def test_an_ambiguous_date_needs_the_option(desk):
    path = desk.jsonl({"at": "03/04/2025 10:00", "text": "hi"})
    assert "--date-order" in desk.error(path)
    assert desk.lines(path, date_order="mdy")[0].at == "2025-03-04T10:00:00"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"txt": "hi"}', 'unknown key "txt"; did you mean "text"?'),
        ('{"text": "hi", "expect": {"contain": "a"}}', 'did you mean "contains"?'),
        ('{"text": "hi", "expect": {"tools": [{"nam": "a"}]}}', "expect.tools.nam"),
        ('{"text": "hi", "expect": {"replies": -1}}', "expect.replies"),
        ('{"text": "hi", "role": "boss"}', "'customer' or 'team'"),
        ('{"text": ["hi"]}', '"text" should be a valid string'),
        ('{"text": "hi", "at": "soon"}', "neither seconds nor a time"),
        ('{"text": "hi", "at": true}', '"at" should be seconds'),
        ('{"text": "hi", "at": NaN}', "neither seconds nor a time"),
        ('{"text": "hi", "at": 1741944600000}', "milliseconds"),
        ('{"text": "hi", "at": "2025-03-14"}', "seconds in some lines"),
        ('{"at": 3}', 'needs "text" or "file"'),
        ('{"text": "hi"', "not valid JSON"),
        ('["hi"]', "not a JSON object"),
        pytest.param('{"text": ' + "[" * 100_000, "not valid JSON", id="deep"),
        pytest.param('{"text": "' + "a" * 1_000_000 + '"}', "longer than 1,000,000", id="long"),
        ('{"text": "caf\udce9"}', "not UTF-8"),
    ],
)
def test_a_bad_line_is_refused_with_its_place_and_cause(desk, line, cause):
    path = desk.write("chat.jsonl", ('{"at": 0, "text": "ok"}\n\n' + line).encode(errors="surrogateescape"))
    found = desk.find(path)
    assert found.chats == []
    assert str(found.errors[0]).startswith(f"{path}, line 3: ")
    assert cause in str(found.errors[0])


def test_a_bad_line_costs_only_its_conversation(desk):
    bad = [{"session": n, "txt": "hi"} for n in range(30)]
    found = desk.find(desk.jsonl({"session": 0, "text": "hi"}, *bad, {"session": "good", "text": "hi"}))
    assert [chat.session for chat in found.chats] == ["good"]
    assert len(found.errors) == 21
    assert "10 more sessions" in str(found.errors[-1])


def test_files_outside_the_folder_or_missing_become_notes(desk):
    secret = desk.folder.parent / "secret.txt"
    secret.write_text("secret")
    (desk.folder / "link.txt").symlink_to(secret)
    (desk.folder / "loop").symlink_to("loop")
    names = ["../secret.txt", "..\\secret.txt", str(secret), "link.txt", "gone.jpg", "loop", "a\0b", "x" * 300, "."]
    files = [line.file for line in desk.lines(desk.jsonl(*({"file": name} for name in names)))]
    assert all(file.path is None and file.error for file in files)
    assert ["outside" in file.error for file in files] == [True] * 4 + [False] * 5


def test_team_option_applies_where_no_role_is_given(desk):
    path = desk.jsonl(
        {"from": "Ann", "text": "a"}, {"from": "Shop", "text": "b"}, {"from": "Shop", "role": "customer", "text": "c"}
    )
    found = desk.find(path, team=("SHOP", "Bob"))
    assert [line.role for line in found.chats[0].load()] == ["customer", "team", "customer"]
    assert found.remarks == ['--team "Bob" matches no sender']


def test_interleaved_sessions_come_back_whole_and_in_order(desk):
    chance = random.Random(1)
    rows = [{"session": chance.randrange(40), "at": chance.randrange(9), "text": f"ж{n}"} for n in range(1000)]
    chats = desk.find(desk.jsonl(*rows)).chats
    assert [chat.session for chat in chats] == list(dict.fromkeys(str(row["session"]) for row in rows))
    for chat in chats:
        own = sorted((row for row in rows if str(row["session"]) == chat.session), key=lambda row: row["at"])
        assert [line.text for line in chat.load()] == [row["text"] for row in own]


def test_memory_does_not_hold_the_lines(desk):
    path = desk.jsonl(*({"session": n % 50, "text": f"{n} " + "words " * 400} for n in range(4000)))
    tracemalloc.start()
    found = desk.find(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found.chats) == 50
    assert peak < path.stat().st_size / 5
