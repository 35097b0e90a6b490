"""Mixed traffic through Telegram and HTTP, and a model whose answers show what it had read."""

import asyncio
import itertools
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx

from scripts.stage import Stage
from tests.processes import API_TOKEN, MEDIA

TOOLS = """
import time, midrun

@midrun.tool
def cancel_order(order: str):
    with open("cancelled.txt", "a") as record:
        record.write(order + "\\n")
    time.sleep(0.05)
"""

LABEL = re.compile(r"\b[th]\d+#\d+\b")
"""A message's label: its chat (t for Telegram, h for HTTP) and its number there."""

_KINDS = {"text": 70, "cancel": 8, "voice": 8, "photo": 8, "document": 6}
_FILES = {"voice": (MEDIA / "returns.ogg").read_bytes(), "photo": (MEDIA / "order-1042.png").read_bytes()}


class Traffic:
    def __init__(self, stage: Stage, chats: int, seed: int, urls: Callable[[], list[str]], **tables: Any) -> None:
        """`urls` gives the servers' addresses. Some may be down. `tables` go into the settings."""
        self.sent: dict[str, list[str]] = defaultdict(list)
        self.random = random.Random(seed)
        self.notes_differ = False
        """Each voice note is then transcribed, and not found in the cache."""
        self._stage = stage
        self._chats = [f"{kind}{number}" for number in range(1, chats // 2 + 1) for kind in "th"]
        self._urls = urls
        self._answers = itertools.count(1)
        self._in_order: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._posting: set[asyncio.Task[None]] = set()
        self._client = httpx.AsyncClient(headers={"Authorization": f"Bearer {API_TOKEN}"}, timeout=3)
        stage.stack.push_async_callback(self._client.aclose)
        (stage.folder / "tools.py").write_text(TOOLS)
        stage.configure(agents={"default": {"tools": ["tools.py"]}}, **tables)
        stage.model.script = self.respond

    @property
    def count(self) -> int:
        return sum(map(len, self.sent.values()))

    async def warm_up(self, server: Any) -> None:
        """Read each file once for real. A process that lives for seconds could never load the speech model."""
        for kind in _FILES:
            self.send("h1", kind)
        await self.accepted()
        await server.replies(1, "h1")

    async def flow(self, per_second: float, until: Callable[[], bool]) -> None:
        await self.write(per_second, until)
        await self.accepted()

    async def write(self, per_second: float, until: Callable[[], bool]) -> None:
        """Bursts of one to three messages, at random moments."""
        clock = asyncio.get_running_loop().time
        due = clock()
        while not until():
            chat = self.random.choice(self._chats)
            for _ in range(self.random.randint(1, 3)):
                self.send(chat, self.random.choices([*_KINDS], [*_KINDS.values()])[0])
                due += self.random.expovariate(per_second)
                await asyncio.sleep(due - clock())

    async def accepted(self) -> None:
        await asyncio.gather(*self._posting)
        await self._stage.telegram.until(lambda: not self._stage.telegram.unconfirmed, 600)

    def send(self, chat: str, kind: str) -> None:
        label = f"{chat}#{len(self.sent[chat])}"
        self.sent[chat].append(label)
        text = f"Please cancel {label}" if kind == "cancel" else f"This is {label}"
        data = f"A log file of {label.replace('#', ' no. ')}".encode() if kind == "document" else _FILES.get(kind)
        if data and kind == "voice" and self.notes_differ:
            data += label.encode()
        if chat.startswith("h"):
            self._posting.add(task := asyncio.create_task(self._post(chat, label, text, data)))
            task.add_done_callback(self._posting.discard)
            return
        telegram, user = self._stage.telegram, int(chat[1:])
        if data is None:
            telegram.write(user, text)
        else:
            telegram.write(
                user,
                caption=text,
                **{kind: telegram.photo(data) if kind == "photo" else telegram.file(data, duration=3)},
            )

    async def respond(self, call: Any) -> None:
        """Cancels what it is asked to, unless history shows that the call was made. Then it answers."""
        self._stage.model.calls.clear()
        if not call.tool_names or call.is_neutral:
            call.answer("A summary.")
            return
        await asyncio.sleep(self.random.expovariate(1 / 0.15))
        results = {each["tool_call_id"]: each["content"] for each in call.messages if each["role"] == "tool"}
        made = {
            json.loads(asked["function"]["arguments"])["order"]
            for message in call.messages
            for asked in message.get("tool_calls", [])
            if not results[asked["id"]].startswith("Not run")
        }
        labels = re.findall(rf"(Please cancel|This is) ({LABEL.pattern})", call.text)
        owed = [label for verb, label in labels[-3:] if verb == "Please cancel" and label not in made]
        if owed and not call.last.startswith("Not run"):
            call.call_tools(("cancel_order", {"order": owed[0]}))
        else:
            call.answer(f"Answer {next(self._answers)}, up to {labels[-1][1]}")

    async def _post(self, chat: str, label: str, text: str, data: bytes | None) -> None:
        """As a careful client would: one message of a chat at a time, repeated until it is accepted."""
        fields = {"session": chat, "id": label, "text": text}
        async with self._in_order[chat]:
            while True:
                with suppress(httpx.TransportError):
                    url = f"{self.random.choice(self._urls())}/v1/messages"
                    body: dict[str, Any] = {"data": fields, "files": {"file": data}} if data else {"json": fields}
                    if (await self._client.post(url, **body)).status_code == 202:
                        return
                await asyncio.sleep(0.3)
