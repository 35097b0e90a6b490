"""Who gets in, and how that ends."""

import asyncio
import re
import signal
import sqlite3
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts

from midrun import wiring
from midrun.commands import operators
from midrun.errors import UserError
from midrun.memory.store import Store
from midrun.pages.render import STATIC
from midrun.server.app import create_app
from midrun.server.site import Site
from tests.console.helpers import add_operator, client, conversation, is_idle, settings_of
from tests.fakes.model import echo
from tests.processes import API_TOKEN, MEDIA

OPEN = {"GET /healthz", "GET /readyz", "GET /sign-in", "GET /static/theme.css", "GET /static/icon.svg"}


async def signed_in(browser, token=API_TOKEN):
    return (await browser.post("/sign-in", data={"token": token})).status_code == 303


async def is_in(browser):
    return (await browser.get("/v1/sessions")).status_code == 200


async def link_of(server):
    return (await server.printed(r"(/sign-in\?code=\S+)"))[1]


def expire_sign_ins(server):
    with closing(sqlite3.connect(server.folder / ".midrun/midrun.db")) as db, db:
        db.execute("UPDATE sign_ins SET ends_at = 1")


async def test_every_route_needs_sign_in(serve, model):
    model.script = echo
    server = await serve(telegram={"public_url": "http://127.0.0.1"})
    await server.send(file=MEDIA / "order-1042.png")
    stored = (await conversation(server, is_idle))["messages"][0]["file"]["url"].rpartition("/")[2]
    values = {"session": "chat", "number": "1", "id": "1", "agent": "default", "name": stored}
    settings = settings_of(server)
    async with (
        Store.scratch(server.folder / "scratch") as store,
        wiring.open_channels(settings) as channels,
        wiring.open_pipeline(settings, store, channels) as pipeline,
    ):
        routes = iter_route_contexts(create_app(Site(settings, pipeline, asyncio.Event())).routes)
    requests = [
        (method, re.sub(r"{(\w+).*?}", lambda match: values[match[1]], route.path))
        for route in routes
        for method in route.methods
    ]
    requests += [("GET", f"/static/{path.name}") for path in STATIC.iterdir()]
    assert {("DELETE", "/v1/sessions/chat"), ("GET", "/events"), ("GET", "/openapi.json")} < set(requests)

    for headers in ({}, {"Accept": "text/html"}, {"Authorization": "Bearer wrong"}, {"Cookie": "midrun=wrong"}):
        async with client(server) as stranger:
            for method, path in requests:
                response = await stranger.request(method, path, headers=headers)
                expected = 200 if f"{method} {path}" in OPEN else 403 if path == "/telegram/default" else 401
                is_sent_to_sign_in = response.headers.get("location", "").startswith("/sign-in")
                assert (401 if is_sent_to_sign_in else response.status_code) == expected, (method, path)
                assert "default-src 'none'" in response.headers["content-security-policy"]


async def test_an_operators_token_opens_the_desk_until_it_is_revoked(serve, model, capsys):
    model.script = echo
    server = await serve()
    await server.send("Hello")
    token = await add_operator(server, capsys)
    async with client(server, token) as api, client(server) as browser:
        assert (await api.post("/v1/sessions/chat/take-over")).json()["held_by"] == "Operator"
        assert (await api.post("/v1/sessions/chat/take-over?operator=Another")).status_code == 403
        assert await signed_in(browser, token)
        for each in (api, browser):
            assert (await each.post("/v1/messages", json={"session": "chat", "text": "Hi"})).status_code == 401
        kept = b"".join(path.read_bytes() for path in (server.folder / ".midrun").glob("midrun.db*"))
        assert not any(secret.encode() in kept for secret in (token, API_TOKEN, browser.cookies["midrun"]))

        async with browser.stream("GET", "/events") as events:
            lines = events.aiter_lines()
            assert await anext(lines) == "data: list"
            await operators.revoke(settings_of(server), "Operator")
            await server.send("Anyone?")
            async for _ in lines:  # The stream ends.
                pass
        assert not (await is_in(api) or await is_in(browser) or await signed_in(browser, token))
    assert token not in server.output


async def test_operators_are_listed_and_bad_names_refused(serve, capsys):
    server = await serve()
    settings = settings_of(server)
    for name in ("Night shift", "Day shift"):
        await add_operator(server, capsys, name)
    await operators.show(settings)
    assert capsys.readouterr().out.splitlines() == ["Day shift", "Night shift"]
    for name, why in {"Day shift": "already", "admin": "API token", " ": "one line", "a\nb": "one line"}.items():
        with pytest.raises(UserError, match=why):
            await operators.add(settings, name)
    with pytest.raises(UserError, match="no operator"):
        await operators.revoke(settings, "Nobody")


async def test_the_link_works_once_and_links_and_sign_ins_expire(serve):
    server = await serve()
    link = await link_of(server)
    async with client(server) as first, client(server) as second:
        as_cookie = {"Cookie": f"midrun={link.partition('=')[2]}"}
        assert (await first.get("/v1/sessions", headers=as_cookie)).status_code == 401
        cookie = (await first.get(link)).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and await is_in(first)
        assert "has been used" in (await second.get(link)).text and not await is_in(second)
    await server.kill()
    await server.start()
    async with client(server) as browser:
        browser.cookies = first.cookies
        assert await is_in(browser)
        expire_sign_ins(server)
        assert (await browser.get(await link_of(server))).status_code == 401
        assert not await is_in(browser)


async def test_a_new_api_token_ends_its_sign_ins_and_stopping_ends_streams(serve):
    server = await serve()
    link = await link_of(server)
    async with client(server) as browser:
        assert await signed_in(browser)
        async with browser.stream("GET", "/events") as events:
            assert await server.kill(signal.SIGTERM) == 0
            await events.aread()  # It would raise had the stream been cut off.
    server = await serve(http={"token": "another-token"})
    async with client(server) as later:
        later.cookies = browser.cookies
        assert not await is_in(later)
        assert (await later.get(link)).status_code == 401


async def test_other_origins_are_refused_and_sign_in_leads_nowhere_else(serve, model):
    model.script = echo
    server = await serve()
    await server.send("Hello")
    async with client(server) as browser:
        for wanted in ("//127.0.0.1:1", "/\\127.0.0.1:1", "http://127.0.0.1:1", "/\t/127.0.0.1:1"):
            response = await browser.post("/sign-in", params={"next": wanted}, data={"token": API_TOKEN})
            assert response.headers["location"] == "/"
        foreign = [{"Origin": origin} for origin in ("http://127.0.0.1:1", "null", "http://[")]
        foreign += [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")]
        for headers in foreign:
            for method, path in [("POST", "/v1/sessions/chat/take-over"), ("POST", "/sign-in"), ("GET", "/events")]:
                assert (await browser.request(method, path, headers=headers)).status_code == 403
        assert (await conversation(server))["held_by"] is None
        followed_link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        assert (await browser.get("/", headers=followed_link)).status_code == 200
        assert (await browser.post("/v1/sessions/chat/take-over", headers={"Origin": server.url})).status_code == 200

        cookie = {"Cookie": f"midrun={browser.cookies['midrun']}"}
        await browser.post("/sign-out")
        assert (await browser.get("/v1/sessions", headers=cookie)).status_code == 401
        behind_tls = {"Sec-Fetch-Site": "same-origin", "Origin": "https://127.0.0.1"}
        response = await browser.post("/sign-in", data={"token": API_TOKEN}, headers=behind_tls)
        assert "Secure" in response.headers["set-cookie"]


async def test_servers_on_one_postgresql_share_sign_ins_and_news(serve, model, postgres, capsys):
    model.script = echo
    settings = {"database_url": postgres.new_database(), "telegram": None}
    one, other = await serve(**settings), await serve(**settings)
    async with client(one) as browser:
        assert await signed_in(browser, await add_operator(one, capsys))
        async with browser.stream("GET", f"{other.url}/events") as events:
            news = (line async for line in events.aiter_lines() if line == "data: list")
            await anext(news)
            await one.send("Hello")
            await anext(news)
            assert "Hello" in (await browser.get(other.url)).text
            await operators.revoke(settings_of(one), "Operator")
            async for _ in news:
                pass
        assert (await browser.get(other.url)).status_code == 401
