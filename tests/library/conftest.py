import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
import pytest

import midrun
from midrun.memory import sessions
from midrun.memory.database import until
from tests.processes import API_TOKEN, read_lines


class Shop:
    """An App with the built-in loop, its HTTP routes, and one customer."""

    def __init__(self, folder, model, database_url):
        self.model = model
        self._ledger = folder / "ledger.jsonl"
        self._ledger.touch()
        self._seen = {}
        self._stack = AsyncExitStack()
        self._settings = {
            "data_dir": folder / "data",
            "database_url": database_url,
            "http": {"token": API_TOKEN},
            "embeddings": {"model": "none"},
            "model": {"name": "fake", "base_url": model.base_url, "retries": 0},
            "agents": {"default": {"tools": [Path(__file__).with_name("shop_tools.py")], "settle_seconds": 0}},
        }

    async def start(self, top=None, handler=None, **agent):
        self._settings["agents"]["default"] |= agent
        for name, value in (top or {}).items():
            self._settings[name] = self._settings.get(name, {}) | value if isinstance(value, dict) else value
        self.app = await self._stack.enter_async_context(midrun.App(handler, **self._settings))
        self.site = self.app._running[0]
        self.db = self.site.db
        headers = {"Authorization": f"Bearer {API_TOKEN}"}
        client = httpx.AsyncClient(
            transport=httpx.ASGITransport(self.app.asgi), base_url="http://shop", headers=headers
        )
        self.http = await self._stack.enter_async_context(client)

    async def stop(self):
        await self._stack.aclose()

    @property
    def refunds(self):
        return read_lines(self._ledger)

    async def send(self, text=None, session="chat", **fields):
        fields = {"from_id": "c1", "sender": "Customer", "context": {"ledger": str(self._ledger)}} | fields
        return await self.app.send(session, text, **fields)

    async def reply(self, session="chat", **options):
        async with asyncio.timeout(60):
            reply = await anext(self.app.replies(session, self._seen.get(session, 0), **options))
        self._seen[session] = reply.id
        return reply

    async def answer(self, text, **options):
        """Have the model answer, and return what it was asked and what the customer got."""
        call = await self.model.next_call()
        call.answer(text)
        return call, await self.reply(**options)

    async def session(self, key="chat"):
        """Once it is idle."""
        [session] = await self.db.read(sessions.with_key, key)
        async with asyncio.timeout(60):
            await until(self.db, "session", session.id, lambda tx: not sessions.is_busy(tx, session.id))
        return await self.db.read(sessions.table.get, session.id)


@pytest.fixture
async def shop(tmp_path, model, database_url, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(tmp_path, model, database_url)
    yield shop
    await shop.stop()
