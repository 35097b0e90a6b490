import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest

MARK = "\u200e"


def android(*bodies):
    return "".join(f"14/03/2025, 09:30 - {body}\n" for body in bodies)


def ios(*bodies):
    """A body that begins with the mark has it moved before the timestamp."""
    return "".join(f"{MARK * b.startswith(MARK)}[14/03/2025, 09:30:00] {b.removeprefix(MARK)}\r\n" for b in bodies)


def on_days(*days):
    return "".join(f"{day}, 09:30 - Ann: hi\n" for day in days)


@pytest.mark.parametrize(
    "start",
    [
        "27/03/2022, 21:41 - ",
        "3/27/22, 9:41\u202fPM - ",
        "27/3/22, 9:41\xa0p.\xa0m. - ",
        "[27.03.22, 21:41:00] ",
        "[2022-03-27 21:41:00] ",
        "27-03-2022 21:41 - ",
        "27.3.2022 klo 21.41 - ",
        "27/03/2022 à 21:41 - ",
        "2022-03-27, 21 h 41 - ",
        "27. 3. 2022 21:41 – ",
        "27.03.22 г., 21:41 ч. - ",
        "2022. 03. 27. 21:41 - ",
        "2022. 3. 27. 오후 9:41 - ",
        "[2022/3/27 下午9:41:00] ",
        "2022年3月27日 晚上9:41 - ",
        "27.03.2022 ÖS 9:41 - ",
        "27/3/22, 9:41 μ.μ. - ",
        "27/03/2022 9:41 da noite - ",
        "27.03.22, 9:41 abends - ",
        "27/3/22, रात 9:41 - ",
        "٢٧\u200f/٣\u200f/٢٠٢٢، ٩:٤١ م - ",
        "۱۴۰۱/۱/۷،\u200f ۲۱:۴۱ - ",
        "27/3/65 21:41 น. - ",
        "[27/3/2565 BE, 21:41:00] ",
        "27/03/22, 21:41:00: ",
        "[21:41, 27/03/2022] ",
        "[9:41 PM, 3/27/2022] ",
    ],
)
def test_timestamps_of_many_locales(desk, start):
    (line,) = desk.lines(desk.write("chat.txt", f"{start}Ann: at 10:30 - ok: yes\nsecond line\n"))
    assert (line.at, line.sender, line.text) == ("2022-03-27T21:41:00", "Ann", "at 10:30 - ok: yes\nsecond line")


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["12:05 AM", "12:05 PM", "1:05 PM"], [0, 12, 13]),
        (["12:05 at night", "11:05 at night"], [0, 23]),
        (["11:05 vm.", "1:05 nm."], [11, 13]),
        (["klo 9.05", "klo 12.05"], [9, 12]),
    ],
)
def test_parts_of_the_day(desk, times, hours):
    path = desk.write("chat.txt", "".join(f"14/03/2025, {time} - Ann: hi\n" for time in times))
    assert [datetime.fromisoformat(line.at).hour for line in desk.lines(path)] == hours


@pytest.mark.parametrize(
    ("days", "first", "remark"),
    [
        (["03/04/25", "13/04/25"], "2025-04-03", False),
        (["03/04/25", "03/14/25"], "2025-03-04", False),
        (["12/03/25", "01/04/25"], "2025-03-12", False),
        (["25/03/30", "25/04/02"], "2025-03-30", False),
        (["03/03/25", "04/04/25"], "2025-03-03", False),
        (["03/04/25", "03/04/25"], "2025-04-03", True),
        (["03.04.25", "05.04.25"], "2025-04-03", True),
    ],
)
def test_the_whole_file_settles_the_order(desk, days, first, remark):
    found = desk.find(desk.write("chat.txt", on_days(*days)))
    assert found.chats[0].load()[0].at.startswith(first)
    assert any("--date-order" in text for text in found.remarks) == remark


def test_an_order_that_changes_the_gaps_is_not_guessed(desk):
    path = desk.write("chat.txt", on_days("03/04/25", "04/04/25"))
    assert "line 1: 03/04/25 can be read day first or month first" in desk.error(path)
    assert "--date-order dmy or --date-order mdy" in desk.error(path)
    assert desk.lines(path, date_order="dmy")[0].at.startswith("2025-04-03")
    assert desk.lines(path, date_order="mdy")[0].at.startswith("2025-03-04")


def test_the_file_overrules_an_impossible_option(desk):
    found = desk.find(desk.write("chat.txt", on_days("14/03/2025")), date_order="mdy")
    assert found.chats[0].load()[0].at.startswith("2025-03-14")
    assert "do not fit --date-order mdy" in found.remarks[0]


def test_impossible_moments_name_their_line(desk):
    assert "line 2: 31/02/2025 is not a date" in desk.error(desk.write("a.txt", on_days("14/02/2025", "31/02/2025")))
    assert "line 1: 25:30:00 is not a time" in desk.error(desk.write("b.txt", "14/03/2025, 25:30 - Ann: hi"))


def test_notices_calls_and_deleted_messages_are_not_lines(desk):
    notices = ["Ann joined", 'Ann changed the subject to "Help: orders"', "Ann: Missed voice call"]
    path = desk.write("a.txt", android(*notices, "Ann: Ce message a été supprimé", "Ann: hi"))
    assert [line.text for line in desk.lines(path)] == ["hi"]
    path = desk.write("b.txt", ios(f"Ann: {MARK}Þessum skilaboðum var eytt.", "Ann: hi", "Ann: \u200fשלום"))
    assert [line.text for line in desk.lines(path)] == ["hi", "שלום"]


def test_the_desktop_apps_placeholders_are_media_and_its_notices_are_counted(desk):
    found = desk.find(Path(__file__).parent / "whatsapp-desktop-chat.txt")
    lines = found.chats[0].load()
    assert [(line.role, line.text, line.file and line.file.kind, bool(line.forwarded_from)) for line in lines] == [
        ("customer", "Hello, my teapot came cracked", None, False),
        ("customer", "", "image", False),
        ("customer", "this is the lid", "image", False),
        ("customer", "", "document", True),
        ("customer", "", "image", True),
        ("team", "Sorry about that, a new one ships today", None, False),
    ]
    assert (lines[3].file.name, found.left_out.total()) == ("Invoice-8830.pdf", 5)


def test_what_an_iphone_words_itself_is_played_if_the_sender_chose_it_and_else_counted(desk):
    bodies = {
        "Tea Shop (1 High St): https://foursquare.com/v/4e": "[location: Tea Shop (1 High St), https://foursquare.com/v/4e]",
        "Live location shared": "[location]",
        "EVENT: Tasting\nFriday": "EVENT: Tasting\nFriday",
    }
    found = desk.find(desk.write("chat.txt", ios(*(f"Ann: {MARK}{body}" for body in [*bodies, "Voice call, 2 min"]))))
    assert ([line.text for line in found.chats[0].load()], found.left_out.total()) == ([*bodies.values()], 1)


def test_media_in_a_language_that_is_in_no_list(desk):
    voice = desk.write("PTT-20250314-WA0001.opus", b"sound")
    bodies = [f"{voice.name} (skrá hengd við)", "bill.pdf (skrá hengd við)\nbill.pdf", "<Efni sleppt>\nLook"]
    spoken, document, omitted = desk.lines(desk.write("a.txt", android(*(f"Ann: {body}" for body in bodies))))
    assert (spoken.file.path, spoken.file.kind) == (voice.resolve(), "voice")
    assert (document.text, document.file.kind, document.file.path) == ("", "document", None)
    assert (omitted.text, omitted.file.path) == ("Look", None)

    photo = desk.write("00000012-PHOTO-2025.jpg", b"picture")
    bodies = [f"Look {MARK}<viðhengi: {photo.name}>", f"{MARK}mynd sleppt", f"1042 {MARK}<Skilaboðum var breytt>"]
    shown, omitted, edited = desk.lines(desk.write("b.txt", ios(*(f"{MARK}Ann: {body}" for body in bodies))))
    assert (shown.text, shown.file.path) == ("Look", photo.resolve())
    assert "not included" in omitted.file.error
    assert (edited.text, edited.file) == ("1042", None)


@pytest.mark.parametrize(
    "text",
    [
        "see report.pdf (the new one)",
        "write <credit card number>",
        "<div>",
        "<mailto: ann@example.com>",
        "I hear WhatsApp is end-to-end encrypted, so can I send you my card number here?",
        "This message was deleted, they told me",
        "Look:\n[14/03/2025, 09:00:00] Bob: pasted",
    ],
)
def test_typed_text_is_not_taken_for_a_marker(desk, text):
    (line,) = desk.lines(desk.write("chat.txt", android(f"Ann: {text}")))
    assert (line.text, line.file) == (text, None)


def test_descriptions_and_edits(desk):
    bodies = {
        "STK-20250314-WA0001.webp (file attached)": "[sticker]",
        "Bob.vcf (file attached)": "[contact: Bob]",
        "Standort: https://maps.google.com/?q=1.5,-2.5": "[location: 1.5, -2.5]",
        "POLL:\nWhen?\nOPTION: Now (1 vote)\nOPTION: Later (0 votes)": "[poll: When? (Now / Later)]",
        "1043 <This message was edited>": "1043",
    }
    lines = desk.lines(desk.write("chat.txt", android(*(f"Ann: {body}" for body in bodies))))
    assert [line.text for line in lines] == list(bodies.values())


@pytest.mark.parametrize(
    ("name", "text", "team"),
    [
        ("WhatsApp Chat with Ann.txt", android("Ann: a", "Shop: b"), {"Shop"}),
        ("Чат WhatsApp с Анна Ли.txt", android("Анна Ли: a", "Анна: b"), {"Анна"}),
        ("WhatsApp Chat - Ann/_chat.txt", ios("Ann: a", "Shop: b"), {"Shop"}),
        ("_chat.txt", ios(f"Ann: {MARK}Dulkóðað.", "Shop: b", "Ann: a"), {"Shop"}),
        ("chat.txt", android("Ann: a", "Bob: b", "Shop: c", "Shop: You deleted this message"), {"Shop"}),
        ("chat.txt", android("Ann: a", "You: b"), {"You"}),
        ("chat.txt", android("+1 555 0100: a", "Shop: b"), {"Shop"}),
        ("chat.txt", android("Ann: a", "Shop: b"), set()),
    ],
)
def test_who_the_team_is(desk, name, text, team):
    found = desk.find(desk.write(name, text))
    assert {line.sender for line in found.chats[0].load() if line.role == "team"} == team
    (remark,) = found.remarks
    assert "--team" in remark


def test_the_one_sender_common_to_all_chats_is_the_team(desk):
    for name in ("Ann", "Bob"):
        desk.write(f"{name}.txt", android(f"{name}: a", "Shop: b"))
    assert [[line.role for line in chat.load()] for chat in desk.find().chats] == [["customer", "team"]] * 2


def test_team_option_ignores_the_punctuation_of_a_number(desk):
    path = desk.write("chat.txt", android("Ann: a", "\u202a+1\xa0555\u2011010\u202c: b"))
    assert [line.role for line in desk.lines(path, team=("+1555010",))] == ["customer", "team"]


@pytest.mark.parametrize("seed", range(20))
def test_random_chats_are_read_right_or_ask_for_the_order(desk, seed):
    chance = random.Random(seed)
    for _ in range(10):
        order, day = chance.choice([("dmy", "%d/%m/%y"), ("mdy", "%m/%d/%y"), ("ymd", "%Y-%m-%d")])
        start = chance.choice([f"{day}, %H:%M - ", f"[{day}, %I:%M:%S %p] "])
        moments = [datetime(2024, 1, 1) + timedelta(days=chance.randrange(700))]
        for _ in range(chance.randrange(8)):
            moments.append(moments[-1] + timedelta(minutes=chance.choice([0, 7, 700, 5000])))
        path = desk.write("chat.txt", "".join(f"{moment.strftime(start)}Ann: hi\n" for moment in moments))
        found = desk.find(path)
        if any("--date-order" in str(said) for said in found.errors + found.remarks):
            found = desk.find(path, date_order=order)
        assert [line.at for line in found.chats[0].load()] == [moment.isoformat() for moment in moments]
