"""Time the console's pages with 100,000 conversations and a million messages in the store.

python -m scripts.bench.console FOLDER [--database-url URL] [--conversations N] [--rounds N] [--fill-only]

The store, in FOLDER or in an empty PostgreSQL database, is filled on the first run and kept for later ones.
Each page is asked of a real `midrun serve`, as a signed-in browser asks for it.
"""

import argparse
import asyncio
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import tomlkit

from midrun import wiring
from midrun.config import load_settings
from scripts.bench import console_store

CONVERSATIONS = 100_000
ROUNDS = 30
TARGET_MS = 100

PAGES = {
    "Inbox": "/",
    "Inbox, 5,000 rows down": "/?skip=5000",
    "Waiting": "/?queue=waiting",
    "Mine": "/?queue=mine",
    "Approvals": "/?queue=approvals",
    "One channel": "/?channel=whatsapp&skip=1000",
    "A channel with no conversations": "/?channel=slack",
    "Conversation of 10 messages": "/conversations/{number}",
    "Conversation of 10,000 messages": "/conversations/{long_one}",
    "The same, at a match": "/conversations/{long_one}?q=urgent&found=message-{middle}",
    "Search, a word in 2 of 3 messages": "/?q=orders",
    "Search, a word in 1 of 25": "/?q=urgent",
    "Search, two Russian words": "/?q=стоит+доставки",
    "Search, an order number": "/?q={number}",
    "Search, a common name": "/?q=visit",
    "Search, the inside of a name": "/?q=купател",
    "Search, a word of the agent's": "/?q=shipping",
    "Search, common words that never meet": "/?q=teapot+kettle",
    "Search, no such word": "/?q=samovar",
    "Overview, 7 days": "/overview",
    "Overview, 90 days": "/overview?days=90",
    "Team": "/team",
    "Playground": "/playground",
    "API": "/docs",
}


async def fill(config: Path, conversations: int) -> None:
    async with wiring.open_store(load_settings(config)) as store:
        [(found,)] = await store.db.read(lambda tx: tx.execute("SELECT count(*) FROM sessions"))
        if found not in (0, conversations):
            sys.exit("The store holds other conversations. Name an empty folder or database.")
        if not found:
            await store.db.write(console_store.fill, conversations)


@contextmanager
def served(config: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "midrun", "serve", "--config", str(config)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = re.search(r"listening on (\S+)", server.stdout.readline() if server.stdout else "")
            yield found[1] if found else sys.exit("The server did not start.")
        finally:
            server.terminate()


def measure(url: str, long_one: int, rounds: int) -> bool:
    """Returns whether every page met the target."""
    print("| Page | Rows or messages shown | Median, ms | Slowest, ms |\n|---|---:|---:|---:|")
    slowest = 0.0
    with httpx.Client(base_url=url, timeout=60, follow_redirects=True) as browser:
        browser.post("/sign-in", data={"token": console_store.OPERATOR})
        middle = 2 * (long_one * console_store.TURNS_EACH + console_store.LONG_ONES_TURNS // 2)
        for path in ("/conversations/1?q=заказ+order", "/overview", "/team", "/playground", "/docs"):
            browser.get(path).raise_for_status()  # A page's first use compiles its templates.
        for name, path in PAGES.items():
            times = []
            for _ in range(rounds):
                address = path.format(number=random.randrange(1, long_one), long_one=long_one, middle=middle)
                start = time.perf_counter()
                page = browser.get(address).raise_for_status().text
                times.append((time.perf_counter() - start) * 1000)
            shown = page.count('class="message customer"') or page.count('<a class="row')
            print(f"| {name} | {shown} | {median(times):.0f} | {max(times):.0f} |")
            slowest = max(slowest, *times)
    return slowest < TARGET_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--database-url")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--conversations", type=int, default=CONVERSATIONS)
    parser.add_argument("--fill-only", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    config = arguments.folder / "bench_console.toml"
    database = {"database_url": arguments.database_url} if arguments.database_url else {}
    config.write_text(tomlkit.dumps(database | {"data_dir": "bench_console", "http": {"port": 0}}))
    asyncio.run(fill(config, arguments.conversations))
    if not arguments.fill_only:
        with served(config) as url:
            is_met = measure(url, arguments.conversations // 2, arguments.rounds)
            sys.exit(None if is_met else f"A page took {TARGET_MS} ms or more.")


if __name__ == "__main__":
    main()
