"""Times the real `midrun serve` through Telegram and HTTP, with an instant model and durable commits."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from statistics import median, quantiles
from typing import Any

import aiohttp

from scripts.stage import Stage, answer_at_once, memory_mb, open_stage, parser, print_table
from tests.processes import API_TOKEN, Served

TURNS = 200
CONNECTIONS = 64
FLOOD = 10_000

Row = tuple[str, str]


async def measure(on_postgres: bool) -> AsyncIterator[Row]:
    async with open_stage(on_postgres) as stage:
        yield "From the start to the first poll", f"{median([await _first_poll(stage) for _ in range(5)]):.2f} s"
        # On PostgreSQL the agent runs in another process, so that every turn crosses the database.
        server = await stage.start("serve", *(["--queues", "none"] if on_postgres else []))
        worker = await stage.start("worker") if on_postgres else None
        await asyncio.sleep(3)
        yield "Idle memory, without the speech model", f"{memory_mb(server.process.pid):.0f} MB"
        async for row in through_telegram(stage):
            yield row
        stage.model.script = answer_at_once
        yield "HTTP, from posting to the reply", _spread(await http_turns(server))
        for sessions in (50, FLOOD):
            accepted, done = await _flood(stage, server, sessions, FLOOD // (5 if on_postgres else 1))
            label = f"{sessions:,} sessions" if sessions < FLOOD else "a session each"
            yield f"HTTP messages a second, {label}: accepted (and answered)", f"{accepted:,.0f} ({done:,.0f})"
        if worker:
            yield "A killed worker's run goes on after", f"{await _takeover(stage, worker):.1f} s"


async def through_telegram(stage: Stage) -> AsyncIterator[Row]:
    yield "Telegram, from update to `sendMessage`", _spread(await _telegram_turns(stage))
    yield "A correction during a 3 s model call is answered in", f"{await _correction(stage):.2f} s"
    reached, answered = await _crowd(stage)
    yield "200 chats at once reach the model in", reached
    yield "Of those, answered within 30 s", answered


def _spread(seconds: list[float]) -> str:
    return f"median {median(seconds) * 1000:.1f} ms, 95% {quantiles(seconds, n=20)[-1] * 1000:.1f} ms"


async def _first_poll(stage: Stage) -> float:
    stage.telegram.requests.clear()
    server, began = Served(stage.folder), time.monotonic()
    await server.spawn()
    await stage.telegram.until(lambda: any(method == "getUpdates" for method, _ in stage.telegram.requests))
    seconds = time.monotonic() - began
    await server.kill()
    return seconds


async def _telegram_turns(stage: Stage) -> list[float]:
    seconds = []
    for turn in range(TURNS):
        stage.telegram.sent.clear()
        began = time.monotonic()
        stage.telegram.write(1 + turn % 40, f"Where is my order {turn}?")
        seconds.append((await stage.telegram.until(lambda: stage.telegram.sent))[0]["at"] - began)
        await asyncio.sleep(0.04)  # Within Telegram's limits, so that none of the time is waiting.
    return seconds


async def http_turns(server: Any) -> list[float]:
    seconds = []
    async with _client(server) as client:
        for turn in range(TURNS):
            session, began = f"turns-{turn % 40}", time.monotonic()
            await _post(client, session, f"Where is my order {turn}?")
            async with client.get(
                f"/v1/sessions/{session}/replies", params={"after": turn // 40, "wait": 30}
            ) as response:
                assert (await response.json())["replies"]
            seconds.append(time.monotonic() - began)
    return seconds


async def _correction(stage: Stage) -> float:
    async def slow(call: Any) -> None:
        await asyncio.sleep(3)
        call.answer(call.last)

    stage.model.script = slow
    stage.telegram.write(500, "The weather today?")
    await asyncio.sleep(1)
    began = time.monotonic()
    stage.telegram.write(500, "Tomorrow, I mean")
    await stage.telegram.until(lambda: any("Tomorrow" in text for text in stage.telegram.texts(500)))
    return time.monotonic() - began


async def _crowd(stage: Stage) -> tuple[str, str]:
    """No call is answered until all are open, so that a limit on concurrent runs shows."""
    stage.model.script = None
    stage.model.calls.clear()
    chats, began = range(1000, 1200), time.monotonic()
    for chat in chats:
        stage.telegram.write(chat, "Hello")
    with suppress(TimeoutError):
        await stage.model.until(lambda: len(stage.model.calls) >= len(chats), 15)
    reached = f"{time.monotonic() - began:.2f} s" if len(stage.model.calls) >= len(chats) else "over 15 s"
    stage.model.script = answer_at_once
    for call in stage.model.calls:
        answer_at_once(call)

    def answered() -> int:
        return len({message["chat_id"] for message in stage.telegram.sent}.intersection(chats))

    with suppress(TimeoutError):
        await stage.telegram.until(lambda: answered() == len(chats), began + 30 - time.monotonic())
    return reached, str(answered())


async def _flood(stage: Stage, server: Any, sessions: int, count: int) -> tuple[float, float]:
    def answer(call: Any) -> None:
        stage.model.calls.clear()
        answer_at_once(call)

    async def post_all(client: aiohttp.ClientSession) -> None:
        for number in numbers:
            await _post(client, f"flood-{sessions}-{number % sessions}", f"Where is my order {number}?")

    stage.model.script, numbers = answer, iter(range(count))
    async with _client(server) as client:
        began = time.monotonic()
        await asyncio.gather(*(post_all(client) for _ in range(CONNECTIONS)))
        accepted = time.monotonic() - began
    while 'midrun_backlog{kind="active_runs"} 0.0' not in (await server.http.get("/metrics")).text:
        await asyncio.sleep(0.2)
    return count / accepted, count / (time.monotonic() - began)


async def _takeover(stage: Stage, worker: Any) -> float:
    stage.model.script = None
    stage.model.calls.clear()
    stage.telegram.write(2000, "Hello")
    await stage.model.until(lambda: stage.model.calls)
    await stage.start("worker")
    began = time.monotonic()
    await worker.kill()
    await stage.model.until(lambda: len(stage.model.calls) == 2)
    return time.monotonic() - began


def _client(server: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(server.url, headers={"Authorization": f"Bearer {API_TOKEN}"})


async def _post(client: aiohttp.ClientSession, session: str, text: str) -> None:
    async with client.post("/v1/messages", json={"session": session, "text": text}) as response:
        assert response.status == 202, await response.text()


async def main(postgres: bool) -> None:
    print_table(["", "PostgreSQL" if postgres else "SQLite"], [row async for row in measure(postgres)])


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--postgres", action="store_true")
    asyncio.run(main(**vars(options.parse_args())))
