"""Mixed traffic on every channel, in which each message has a label."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx

from scripts.faults.agents import ScriptedModel, shop_code
from scripts.faults.lines import Line, Written, open_lines
from scripts.stage import Stage
from tests.processes import API_TOKEN, MEDIA

APPROVED_SHARE = 0.8

_KINDS = {"text": 70, "cancel": 8, "voice": 8, "photo": 8, "document": 6}
_FILES = {"voice": (MEDIA / "returns.ogg").read_bytes(), "photo": (MEDIA / "order-1042.png").read_bytes()}


class Traffic:
    lines: dict[str, Line]

    def __init__(self, stage: Stage, chats: int, seed: int, urls: Callable[[], list[str]]) -> None:
        """`urls` gives the servers' addresses. Some may be down."""
        self.sent: dict[str, list[str]] = defaultdict(list)
        self.cancellations: list[str] = []
        self.random = random.Random(seed)
        self.respond = ScriptedModel(stage.model, self.random).respond
        self.notes_differ = False
        """Each voice note is then transcribed, and not found in the cache."""
        self.handler = self.approvals = False
        self._stage = stage
        self._chat_count = chats
        self._url: Callable[[], str] = lambda: random.choice(urls())
        self._in_order: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._posting: set[asyncio.Task[None]] = set()

    async def set_up(self, *, handler: bool = False, approvals: bool = False, **options: Any) -> None:
        """With `handler`, a user's function is the agent. `options` are those of `open_lines`."""
        stage, self.handler, self.approvals = self._stage, handler, approvals
        (stage.folder / "shop.py").write_text(shop_code(approvals))
        agent = {"handler": "shop.py:answer"} if handler else {"tools": ["shop.py"]}
        self.lines = await open_lines(stage, self._url, agents={"default": agent}, **options)
        stage.model.script = self.respond
        if approvals:
            stage.stack.callback(asyncio.create_task(self._decide()).cancel)

    @property
    def count(self) -> int:
        return sum(map(len, self.sent.values()))

    async def warm_up(self, server: Any) -> None:
        """Read each file once for real. A process that lives for seconds could never load the speech model."""
        for kind in _FILES:
            self.send("h1", kind)
        await self.accepted()
        await server.replies(1, "h1")
        slack = self.lines["s"].fake  # What is written before its very first start is not fetched.
        await slack.until(lambda: slack.calls("users.conversations"))

    async def flow(self, per_second: float, until: Callable[[], bool]) -> None:
        await self.write(per_second, until)
        await self.accepted()

    async def write(self, per_second: float, until: Callable[[], bool]) -> None:
        """Bursts of one to three messages, at random moments."""
        clock = asyncio.get_running_loop().time
        due = clock()
        while not until():
            chat = f"{self.random.choice([*self.lines])}{self.random.randint(1, self._chat_count // len(self.lines))}"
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
        self.cancellations += [label] * (kind == "cancel")
        text = f"Please cancel {label}." if kind == "cancel" else f"This is {label}."
        data = f"A log file of {label.replace('#', ' no. ')}".encode() if kind == "document" else _FILES.get(kind)
        if data and kind == "voice" and self.notes_differ:
            data += label.encode()
        self._posting.add(
            task := asyncio.create_task(self._post(chat, Written(label.replace("#", "-"), text, kind, data)))
        )
        task.add_done_callback(self._posting.discard)

    async def _post(self, chat: str, written: Written) -> None:
        async with self._in_order[chat]:
            await self.lines[chat[0]].send(int(chat[1:]), written)

    async def _decide(self) -> None:
        """As an impatient team would: two people press at once."""
        async with httpx.AsyncClient(headers={"Authorization": f"Bearer {API_TOKEN}"}, timeout=3) as client:
            while True:
                await asyncio.sleep(0.5)
                with suppress(httpx.HTTPError):
                    url = f"{self._url()}/v1/approvals"
                    for approval in (await client.get(url)).raise_for_status().json()["approvals"]:
                        verdict = "approve" if self.random.random() < APPROVED_SHARE else "reject"
                        presses = (client.post(f"{url}/{approval['id']}/{verdict}") for _ in range(2))
                        await asyncio.gather(*presses, return_exceptions=True)
