"""The website chat's routes, against the real `midrun serve`. The script has tests of its own, in a browser."""

import asyncio
import json
import random
import signal

import jwt
import pytest
from pydantic import ValidationError

from midrun.intake.channels.website import embedding, limits
from midrun.intake.channels.website.formatting import pieces_of
from midrun.intake.channels.website.settings import WebsiteSettings
from midrun.intake.composer.words import language_among, words_in
from midrun.intake.markdown import from_markdown
from tests.channels.site import SECRET, signed
from tests.channels.website_customer import SITE, Visitor, plain
from tests.console.helpers import act, conversation, listed
from tests.fakes.model import echo
from tests.processes import API_TOKEN
from tests.serve.helpers import stored

PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}


async def test_it_is_off_until_origins_is_set_and_each_agent_has_its_own(serve):
    agents = {"default": {}, "sales": {"website": {"origins": [SITE]}}, "help": {"website": {"origins": [SITE]}}}
    visitor = Visitor(await serve(telegram=None, agents=agents))
    for path in ("/widget.js", "/chat", "/chat/messages"):
        found = [(await visitor.call("GET", path, params={"agent": name})).status_code for name in agents]
        assert found == [404, 200, 200]


async def test_a_token_opens_its_own_conversation_and_nothing_else(serve, model, tmp_path):
    model.script = echo
    shared = {"default": {"session_key": "everyone"}}
    server = await serve(telegram=None, website={"origins": [SITE], "secret": SECRET}, agents=shared)
    visitor, other = Visitor(server), Visitor(server)
    await visitor.post("Here is my card.", [("card.html", b"<script>alert(1)</script>", "text/html")] * 2, id="card")
    await visitor.replies()
    [session] = await listed(server)
    await act(server, "replies", session, files={"file": ("invoice.txt", b"Total: 7")})
    await visitor.replies(lambda replies: len(replies) == 2)
    await other.post("What did the last visitor say?")
    assert "card" not in str(await other.page(lambda page: len(page["entries"]) == 2)) + model.calls[-1].text
    keys = [file["key"] for entry in (await visitor.page())["entries"] for file in entry["files"]]
    assert keys == ["card", "card#file1", "reply.2.0"]  # The script names unsent files alike.
    for key in keys:
        own = await visitor.file(key)
        assert (own.status_code, own.headers["content-type"]) == (200, "application/octet-stream")
        assert (await other.file(key)).status_code == 404
    for key in ("reply.2.1", "reply.1.0", "reply.999.0"):
        assert (await visitor.file(key)).status_code == 404
    question = (await visitor.replies())[-1]
    assert (await other.post(pressed=question["id"])).status_code == 422

    for token in (visitor.token, signed()):
        for path in ("/v1/sessions", f"/v1/sessions/{session}/replies", "/events", "/metrics", "/playground"):
            assert (await server.http.get(path, headers={"Authorization": f"Bearer {token}"})).status_code == 401
    assert (await Visitor(server, API_TOKEN).post("Hello there.")).status_code == 401
    assert visitor.token not in str([stored(tmp_path, f"SELECT * FROM {table}") for table in ("sessions", "inbox")])

    stranger = Visitor(server, Origin="https://other.example")
    assert (await stranger.post("Hello there.")).status_code == 403
    assert "access-control-allow-origin" not in (await stranger.call("OPTIONS", "/chat/messages", PREFLIGHT)).headers
    allowed = (await visitor.call("OPTIONS", "/chat/messages", PREFLIGHT)).headers
    assert (allowed["access-control-allow-origin"], "access-control-allow-credentials" in allowed) == (SITE, False)
    assert (await Visitor(server, API_TOKEN).call("GET", "/v1/sessions")).status_code == 403

    await server.http.delete(f"/v1/sessions/{session}")
    assert (await visitor.page())["entries"] == []
    assert (await visitor.file("card")).status_code == 404


async def test_a_site_vouches_for_a_customer_with_a_signature(serve, model):
    server = await serve(telegram=None, website={"origins": [SITE], "secret": SECRET})
    await Visitor(server, signed(42, name="Customer  Name", plan="gold")).post("Which plan am I on?")
    call = await model.next_call()
    assert "Customer Name: Which plan" in call.last
    [(sender, facts)] = stored(server.folder, "SELECT sender_id, facts FROM contexts")
    assert (sender, json.loads(facts)) == ("42", {"customer_id": "42", "name": "Customer  Name", "plan": "gold"})
    call.answer("That one.")
    assert len(await Visitor(server, signed("42")).replies()) == 1
    assert await listed(server) == ["customer-42"]
    for token, cause in [
        (signed(secret="another" * 8), "Signature verification failed"),
        (signed(lasts=-120), "expired"),
        (jwt.encode({"sub": "42"}, SECRET), "exp"),
        (jwt.encode({"sub": "42", "exp": 2**40}, None, "none"), "alg"),
        (signed(""), "sub"),
        (signed("4\x002"), "sub"),
        (signed(["42"]), "sub"),
        (signed(note="x" * 5000), "at most"),
        ("abc", "visitor's token"),
    ]:
        response = await Visitor(server, token).call("GET", "/chat/messages")
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (401, SITE)
        assert cause in response.json()["detail"]


async def test_strangers_are_limited_in_size_and_rate(serve, model):
    model.script = echo
    website = {"origins": [SITE], "secret": SECRET, "max_upload_mb": 1, "messages_per_minute": 2}
    server = await serve(telegram=None, website=website)

    async def unmeasured():
        yield b"text=Hello"

    def apart():
        return Visitor(server, X_Forwarded_For=f"192.0.2.{next(numbers)}")

    numbers = iter(range(99))
    assert (await apart().post(files=[("a.txt", b"a" * 700_000)] * 2)).status_code == 413
    assert (await apart().call("POST", "/chat/messages", content=unmeasured())).status_code == 411
    assert (await apart().post(files=[("a.txt", b"a")] * 11)).status_code == 400
    for fields in (
        {"text": "a" * 8001},
        {"text": " \r\n"},
        {"text": "Hi", "id": "a:1"},
        {"text": "Hi", "role": "team"},
    ):
        assert (await apart().post(**fields)).status_code == 422
    assert await listed(server) == []

    visitor = Visitor(server)
    responses = [await visitor.post("Is it in stock?") for _ in range(3)]
    assert [each.status_code for each in responses] == [204, 204, 429]
    assert 0 < int(responses[-1].headers["retry-after"]) <= 30
    assert [(await Visitor(server).post("Is it in stock?")).status_code for _ in range(9)] == [204] * 8 + [429]
    for spared in (apart(), Visitor(server, signed())):
        assert (await spared.post("Is it in stock?")).status_code == 204


@pytest.mark.both_databases
async def test_pages_hold_each_entry_once_and_a_reply_is_delivered_by_being_fetched(serve, model, database_url):
    server = await serve(telegram=None, website={"origins": [SITE], "messages_per_minute": 500})
    visitor, chance, written = Visitor(server), random.Random(1), ["Is anyone there?"]
    await visitor.post(written[0])
    (await model.next_call()).answer("Never seen")
    [session] = await listed(server)
    await conversation(server, lambda found: found["replies"], session)
    await act(server, "take-over", session)
    for number in range(110):
        written.append(f"*Line* {number}")
        await (
            visitor.post(written[-1])
            if chance.random() < 0.6
            else act(server, "replies", session, json={"text": written[-1]})
        )
    page = newest = await visitor.page()
    entries = page["entries"]
    while page["earlier"]:
        page = await visitor.page(before=page["earlier"])
        entries = page["entries"] + entries
    assert [plain(each["text"]) for each in entries] == written
    assert (newest["person"], newest["working"]) == (True, False)
    assert {each["state"] for each in (await conversation(server, session=session))["replies"]} == {"sent"}

    waiting = asyncio.create_task(visitor.call("GET", "/chat/messages", {"Midrun-Seen": newest["version"]}))
    await visitor.page()
    server.process.send_signal(signal.SIGTERM)
    assert (await waiting).status_code == 503


def test_an_allowance_comes_back_evenly_and_a_block_of_addresses_is_one_network(monkeypatch):
    now = 0
    monkeypatch.setattr(limits.time, "monotonic", lambda: now)
    allowance = limits.Allowance(6)
    assert (allowance.spend("a", None, 9), allowance.spend("a", None)) == (0, 40)
    now = 40
    assert (allowance.spend("a", None), allowance.spend("a", None)) == (0, 10)
    assert [allowance.spend(str(at), f"2001:db8::{at}") for at in range(31)] == [0] * 30 + [2]
    assert allowance.spend("b", "2001:db8:1::1") == 0


def test_formatting_keeps_every_character_and_links_only_to_the_web():
    def links(pieces):
        inner = [each for each in pieces if isinstance(each, dict)]
        return [each["url"] for each in inner if "url" in each] + [url for each in inner for url in links(each["text"])]

    parts = [
        "**",
        "*",
        "`",
        "~~",
        "\n",
        "\n\n",
        "\n- ",
        "\n1. ",
        "\n> ",
        "\n```\n",
        "# ",
        "word ",
        "😀",
        "<b>",
        "__init__.py",
    ]
    parts += [
        "[a](https://a.example/x) ",
        "[b](javascript:alert(1))",
        "https://b.example/y, ",
        "![c](https://c.example/z)",
    ]
    chance = random.Random(2)
    for _ in range(500):
        text = "".join(chance.choices(parts, k=12))
        pieces = pieces_of(text, markdown=True)
        assert plain(pieces) == from_markdown(text).text
        assert all(url.startswith("https://") for url in links(pieces))
    assert links(pieces_of("See https://b.example/y, or `https://c.example`.", markdown=True)) == [
        "https://b.example/y"
    ]


@pytest.mark.parametrize("language", ["en", "ru", "es", "pt", "de", "fr"])
def test_the_script_is_under_30_kb_in_each_language(language):
    assert language_among(f"xx-YY,{language.upper()}-CH;q=0.9,en;q=0.8") == language
    assert words_in(language).keys() == words_in("en").keys()
    channel = WebsiteSettings(origins=[SITE]).open("website", "default")
    assert len(embedding.script(channel, language, None, compressed=False).body) < 30_000


def test_origins_are_taken_as_people_write_them():
    written = ["HTTPS://Shop.Example:443/", "http://localhost:8000", "https://bücher.example", "http://[::1]:80"]
    expected = [SITE, "http://localhost:8000", "https://xn--bcher-kva.example", "http://[::1]"]
    assert WebsiteSettings(origins=written).origins == expected
    for wrong in (
        "shop.example",
        f"{SITE}/help",
        "https://*.shop.example",
        f"{SITE}:x",
        "https://a.example; script-src",
    ):
        with pytest.raises(ValidationError):
            WebsiteSettings(origins=[wrong])
    with pytest.raises(ValidationError, match="at least 32"):
        WebsiteSettings(secret="short")
