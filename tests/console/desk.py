"""The console's real routes over the rig's pipeline, in the test's own process."""

import asyncio
import html
import re
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import uvicorn

from midrun.memory import operators, outbox, sessions
from midrun.memory.values import Sender
from midrun.server.app import create_app
from midrun.server.site import Site
from tests.processes import API_TOKEN
from tests.rig import KEY


def key_of(name):
    return replace(KEY, key=name)


def words_in(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


@asynccontextmanager
async def on_loopback(app):
    """Yields its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=0.1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


class Desk:
    def __init__(self, rig):
        self.rig = rig

    async def start(self, **settings):
        await self.rig.start(top={"http": {"token": API_TOKEN}}, **settings)
        self.app = create_app(Site(self.rig.settings, self.rig.pipeline, asyncio.Event()))
        self.admin = Person(self, "Admin", API_TOKEN)
        return self.admin

    @asynccontextmanager
    async def served(self):
        async with on_loopback(self.app) as self.url:
            yield self

    async def hire(self, name, role="operator"):
        token = operators.new_secret()
        await self.rig.db.write(operators.add, name, operators.hashed(token), role)
        return Person(self, name, token)

    async def write(self, text, chat="chat", name="Customer", **fields):
        """As a customer."""
        return await self.rig.send(text, key_of(chat), **{"sender": Sender(chat, name)} | fields)

    async def settle(self, chat="chat"):
        """Until the agent is done, and its replies have been delivered."""
        await self.rig.idle(key_of(chat))
        await self.rig.db.write(outbox.collect, outbox.mailbox("default", "live", "rig", chat), 0)

    async def number(self, chat="chat"):
        return (await self.rig.db.read(sessions.find, key_of(chat))).id


class Person:
    """Someone at the desk, who acts on what they last looked at."""

    def __init__(self, desk, name, token):
        self.desk, self.name, self.token, self.seen = desk, name, token, {}
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(desk.app),
            base_url="http://desk",
            headers={"Authorization": f"Bearer {token}"},
        )

    async def look(self, chat="chat"):
        found = (await self.http.get(f"/v1/sessions/{chat}/messages")).raise_for_status().json()
        self.seen[chat] = found["state"]
        return found

    async def attempt(self, action, chat="chat", text=None, **query):
        query = {"seen": self.seen[chat]} | query if chat in self.seen else query
        return await self.http.post(f"/v1/sessions/{chat}/{action}", params=query, json=text and {"text": text})

    async def do(self, action, chat="chat", text=None, **query):
        response = await self.attempt(action, chat, text, **query)
        assert response.is_success, response.text
        return response.content and response.json()

    async def asked(self, action, chat="chat", text=None, **query):
        """The question that the action meets, and the parameter that answers it with yes."""
        response = await self.attempt(action, chat, text, **query)
        assert response.status_code == 409, response.text
        return response.json()["detail"], {"despite": response.json()["despite"]}

    async def listed(self, **query):
        return [each["session"] for each in (await self.http.get("/v1/sessions", params=query)).json()["sessions"]]

    async def page(self, path="/", **query):
        return (await self.http.get(path, params=query)).raise_for_status().text

    async def rows(self, **query):
        return re.findall(r'<a class="row.*?</a>', await self.page(**query), re.DOTALL)

    async def thread(self, chat="chat"):
        return await self.page(f"/conversations/{await self.desk.number(chat)}", part="thread")
