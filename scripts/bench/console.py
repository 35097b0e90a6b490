"""Time the console's pages with 100,000 conversations and a million messages in the store.

python -m scripts.bench.console FOLDER [--database-url URL] [--fill-only]

The store, in FOLDER or in an empty PostgreSQL database, is filled on the first run and kept for later ones.
Each page is asked of a real `midrun serve`, as a signed-in browser asks for it.
"""

import argparse
import asyncio
import itertools
import random
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import tomlkit

from midrun import wiring
from midrun.config import load_settings
from midrun.memory import outbox
from midrun.memory.database import Tx
from midrun.memory.table import dump
from midrun.memory.values import Answer, Content, Item, ModelCall, RunLog, Sender, Usage
from midrun.memory.words import stems

CONVERSATIONS = 100_000
MESSAGES_EACH = 10
LONG_ONE, LONG_ONES_MESSAGES = 50_000, 10_000
WAITING_ONE_IN = 50
ROUNDS = 30
TARGET_MS = 100
TOKEN = "a-token-for-the-benchmark"

PHRASES = [
    "Hello, where is my order",
    "The teapot arrived cracked, this is order",
    "How much does delivery cost for order",
    "Please cancel the kettle in order",
    "Здравствуйте, где мой заказ",
    "Сколько стоит доставка, заказ",
]
PAGES = {
    "Inbox": "/",
    "Inbox, 5,000 rows down": "/?skip=5000",
    "Conversation of 10 messages": "/conversations/{number}",
    "Conversation of 10,000 messages": f"/conversations/{LONG_ONE}",
    "Search, a word in 2 of 3 messages": "/?q=orders",
    "Search, a word in 1 of 25": "/?q=urgent",
    "Search, two Russian words": "/?q=стоит+доставки",
    "Search, an order number": "/?q={number}",
    "Search, common words that never meet": "/?q=teapot+kettle",
    "Search, no such word": "/?q=samovar",
}
COLUMNS = {
    "sessions": "id, agent, mode, channel, key, title, address, flag, flagged_at, active_at",
    "inbox": "id, session_id, item_id, ref, sender_id, state, item, content, passive, joined, run_id, accepted_at, "
    "ready_at",
    "search": "rowid, stems",
    "history": "id, session_id, run_id, kind, message_id, body",
    "runs": "id, session_id, status, received_messages, history_after, history_through, log, started_at, ended_at",
    "outbox": "id, session_id, run_id, mailbox, number, address, body, state, created_at, queued_at",
}

Row = tuple[str, tuple[object, ...]]


def all_rows() -> Iterator[Row]:
    """Conversations whose messages come in pairs, each pair with a run and a reply."""
    runs, began = itertools.count(1), time.time() - 6 * CONVERSATIONS * MESSAGES_EACH
    for session in range(1, CONVERSATIONS + 1):
        for turn in range((LONG_ONES_MESSAGES if session == LONG_ONE else MESSAGES_EACH) // 2):
            run = next(runs)
            at = began + 10 * run
            yield from turn_rows(session, turn + 1, run, at)
        flag = ("Asks for a person.", at) if session % WAITING_ONE_IN == 0 else (None, None)
        key = f"chat-{session}"
        yield "sessions", (session, "default", "live", "http", key, f"Customer {session}", key, *flag, at)


def turn_rows(session: int, turn: int, run: int, at: float) -> Iterator[Row]:
    key, answer = f"chat-{session}", f"Order **{session}** has been shipped, and arrives on Friday."
    for joined in (0, 1):
        number, text = 2 * run + joined, f"{random.choice(PHRASES)} {session}{', urgent' * (run % 25 == 0)}"
        item = Item(str(number), key, text, sender=Sender(key, f"Customer {session}"))
        stored = (dump(item), dump(Content()), 0, joined, run, at + joined, at + joined)
        yield "inbox", (number, session, item.id, item.id, key, "read", *stored)
        yield "search", (number, " ".join(stems(text)))
        yield "history", (3 * run + joined, session, run, "message", number, None)
    log = RunLog("model", Usage(900, 40), [ModelCall(at, at + 1, "cancelled"), ModelCall(at + 1, at + 3, "used")])
    mailbox = outbox.mailbox("default", "live", "http", key)
    yield "history", (3 * run + 2, session, run, "answer", None, dump(Answer(answer)))
    yield "runs", (run, session, "completed", 1, 3 * run - 1, 3 * run + 2, dump(log), at, at + 3)
    yield "outbox", (run, session, run, mailbox, turn, key, dump(outbox.Body(answer)), "sent", at + 3, at + 3)


def insert(tx: Tx, rows: list[Row]) -> None:
    by_table = defaultdict(list)
    for table, values in rows:
        by_table[table].append(values)
    for table, some in by_table.items():
        marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
        tx.execute(f"INSERT INTO {table} ({COLUMNS[table]}) VALUES {marks}", *itertools.chain(*some))


async def fill(config: Path) -> None:
    random.seed(0)
    async with wiring.open_store(load_settings(config)) as store:
        [(found,)] = await store.db.read(lambda tx: tx.execute("SELECT count(*) FROM sessions"))
        if found == CONVERSATIONS:
            return
        if found:
            sys.exit("The store holds other conversations. Name an empty folder or database.")
        rows = all_rows()
        while some := list(itertools.islice(rows, 4000)):
            await store.db.write(insert, some)
        # PostgreSQL would gather its statistics by itself, over the months that such a store takes to grow.
        await store.db.write(lambda tx: tx.dialect == "postgres" and tx.execute("ANALYZE"))


@contextmanager
def served(config: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "midrun", "serve", "--config", str(config)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = re.search(r"listening on (\S+)", server.stdout.readline() if server.stdout else "")
            yield found[1] if found else sys.exit("The server did not start.")
        finally:
            server.terminate()


def measure(url: str) -> bool:
    """Returns whether every page met the target."""
    print("| Page | Rows or messages shown | Median, ms | Slowest, ms |\n|---|---:|---:|---:|")
    slowest = 0.0
    with httpx.Client(base_url=url, timeout=60) as browser:
        browser.post("/sign-in", data={"token": TOKEN})
        browser.get("/conversations/1").raise_for_status()  # The first page compiles the templates.
        for name, path in PAGES.items():
            times = []
            for _ in range(ROUNDS):
                start = time.perf_counter()
                page = browser.get(path.format(number=random.randrange(1, LONG_ONE))).raise_for_status().text
                times.append((time.perf_counter() - start) * 1000)
            shown = page.count('class="message customer"') or page.count('class="row"')
            print(f"| {name} | {shown} | {median(times):.0f} | {max(times):.0f} |")
            slowest = max(slowest, *times)
    return slowest < TARGET_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--database-url")
    parser.add_argument("--fill-only", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    config = arguments.folder / "bench_console.toml"
    database = {"database_url": arguments.database_url} if arguments.database_url else {}
    config.write_text(tomlkit.dumps(database | {"data_dir": "bench_console", "http": {"port": 0, "token": TOKEN}}))
    asyncio.run(fill(config))
    if not arguments.fill_only:
        with served(config) as url:
            sys.exit(None if measure(url) else f"A page took {TARGET_MS} ms or more.")


if __name__ == "__main__":
    main()
