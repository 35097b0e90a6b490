from pathlib import Path

from midrun.intake.recordings.exported import NOTICES
from midrun.intake.recordings.telegram import PASSED_OVER


def page(name, *messages, following=None):
    link = f'<a class="pagination block_link" href="{following}">Next messages</a>' if following else ""
    return f"""<!DOCTYPE html><html><body><div class="page_header"><div class="text bold">\n{name} \n</div></div>
        <div class="page_body chat_page"><div class="history">{"".join(messages)}{link}</div></div></body></html>"""


def message(number, sender, inside):
    name = f'<div class="from_name">\n{sender}\n</div>' if sender else ""
    return f"""<div class="message default clearfix" id="message{number}"><div class="body">
        <div class="pull_right date details" title="03.04.2026 09:30:{number:02}">09:30</div>
        {name}{inside}</div></div>"""


def text(words):
    return f'<div class="text">\n{words}\n       </div>'


def media(kind, title="", status="", href=None):
    tag, link = ("a", f' href="{href}"') if href else ("div", "")
    return f"""<div class="media_wrap clearfix"><{tag} class="media clearfix pull_left {kind}"{link}><div class="body">
        <div class="title bold">{title}</div><div class="status details">{status}</div></div></{tag}></div>"""


def test_the_default_export_is_played_with_its_team_and_time_zone(desk):
    desk.write("export/messages.html", (Path(__file__).parent / "telegram-messages.html").read_bytes())
    found = desk.find()
    [chat] = found.chats
    assert (chat.session, found.left_out) == ("Dana Reed", {})
    assert [(line.at, line.role, line.text) for line in chat.load()] == [
        ("2026-11-14T09:30:02+01:00", "customer", "Where is order 5521?"),
        ("2026-11-14T09:34:40+01:00", "team", "It ships today."),
    ]


def test_every_kind_of_message_is_played_or_counted(desk):
    voice = desk.write("voice_messages/a.ogg", b"sound")
    forward = '<div class="forwarded body"><div class="from_name">Post <span class="date">1.1.2026</span></div>{}</div>'
    poll = """<div class="media_wrap"><div class="media_poll"><div class="question bold">When?</div>
        <div class="answer">- Now <span class="details">1 vote</span></div>
        <div class="answer">- Later</div></div></div>"""
    insides = [
        text("One<br>two &amp; <strong>three</strong>"),
        '<div class="reply_to details"><a href="#go_to_message1">this</a></div>'
        + media("media_voice_message", href="voice_messages/a.ogg"),
        media("media_photo", "Photo") + text("the lid"),
        media("media_file", "bill.pdf", href="../secret.pdf"),
        media("media_photo", "Sticker", "👍, 20 KB"),
        media("media_location", "Location", "1.5, 2.5", "https://maps.google.com/maps?q=1.5,2.5"),
        poll,
        media("media_gift", "A teapot"),
        forward.format(text("Shipped")),
        media("media_call", "Ann", "Missed"),
    ]
    messages = [message(number, "Ann" * (number == 1), inside) for number, inside in enumerate(insides, 1)]
    found = desk.find(desk.write("messages.html", page("Ann", *messages)))
    lines = found.chats[0].load()
    assert [line.text for line in lines] == [
        *("One\ntwo & three", "", "the lid", "", "[sticker: 👍]", "[location: 1.5, 2.5]"),
        *("[poll: When? (Now / Later)]", "[gift: A teapot]", "Shipped"),
    ]
    assert {(line.sender, line.at[:10]) for line in lines} == {("Ann", "2026-04-03")}
    assert (lines[1].file.path, lines[1].reply_to, lines[8].forwarded_from) == (voice.resolve(), "1", "Post")
    assert ("not included" in lines[2].file.error, "outside" in lines[3].file.error) == (True, True)
    assert found.left_out == {NOTICES: 1}


def test_pages_are_one_chat_and_a_missing_one_is_named(desk):
    names = ["messages.html", *(f"messages{number}.html" for number in range(2, 13))]
    for number, name in enumerate(names[:-1]):
        desk.write(name, page("Ann", message(number, "Ann", text(number)), following=names[number + 1]))
    found = desk.find()
    assert [[line.text for line in chat.load()] for chat in found.chats] == [[str(number) for number in range(11)]]
    assert ["messages12.html, is missing" in str(error) for error in found.errors] == [True]


def test_an_accounts_login_codes_notes_and_channels_are_not_played(desk):
    chats = [("Telegram", "private"), ("Saved messages", "private"), ("News", "channel"), ("Ann", "private")]
    entries = ""
    for number, (name, kind) in enumerate(chats):
        title = "Shop" if name == "Saved messages" else name
        desk.write(f"chats/chat_{number}/messages.html", page(title, message(1, title, text("12345"))))
        entries += f"""<a class="entry block_link" href="../chats/chat_{number}/messages.html#allow_back">
            <div class="pull_right info details">{kind}</div><div class="name bold">{name}</div></a>"""
    desk.write("lists/chats.html", f"<html><body>{entries}</body></html>")
    found = desk.find()
    assert ([chat.session for chat in found.chats], found.left_out) == (["Ann"], {PASSED_OVER: 3})
