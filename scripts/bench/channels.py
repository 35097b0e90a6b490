"""Times a turn on each channel, and WhatsApp's webhook under load, with an instant model and durable commits.

The times include the loopback fakes' own work, so they are upper bounds on what midrun adds.
"""

import asyncio
import time
from statistics import median, quantiles
from typing import Any

from scripts.faults.lines import Line, Written, open_lines
from scripts.stage import answer_at_once, open_stage, parser, print_table
from tests.fakes.callback import Callback

CUSTOMERS = 40
RATE = 80
ACKNOWLEDGED_WITHIN = 0.25

_WAYS = {
    "Telegram": ("t", range(1, 1 + CUSTOMERS)),
    "Telegram Business": ("b", range(1, 1 + CUSTOMERS)),
    "WhatsApp": ("w", range(1, 1 + CUSTOMERS)),
    "Slack, Socket Mode": ("s", range(1, 2 * CUSTOMERS, 2)),
    "Slack, Events API": ("s", range(2, 2 * CUSTOMERS + 1, 2)),
    "HTTP, with a callback": ("h", range(1, 1 + CUSTOMERS)),
    "Website": ("v", range(1, 1 + CUSTOMERS)),
}


async def main(turns: int, seconds: float, postgres: bool) -> None:
    async with open_stage(postgres) as stage, Callback() as callback:

        def answer(call: Any) -> None:
            stage.model.calls.clear()
            answer_at_once(call)

        stage.model.script = answer
        lines = await open_lines(stage, lambda: server.url, callback)
        server = await stage.start()
        await lines["s"].fake.until(lambda: lines["s"].fake.calls("users.conversations"))
        await asyncio.sleep(3)  # What a start loads in the background is no part of a turn.
        rows = [[name, *_spread(await _turns(lines[letter], users, turns))] for name, (letter, users) in _WAYS.items()]
        print_table(["From a message to its answer", "Median, ms", "95%, ms", "99%, ms"], rows)
        print_table(
            [f"WhatsApp, {RATE} messages a second for {seconds:g} s", ""], await _load(lines["w"].fake, seconds)
        )


def _spread(seconds: list[float]) -> list[str]:
    cuts = quantiles(seconds, n=100, method="inclusive")
    return [f"{each * 1000:.1f}" for each in (median(seconds), cuts[94], cuts[98])]


async def _turns(line: Line, users: range, turns: int) -> list[float]:
    seconds = []
    for turn in range(turns):
        count, began = len(line.received()), time.monotonic()
        written = Written(f"turn-{turn}", f"Where is my order {turn}?")
        await asyncio.gather(line.send(users[turn % len(users)], written), line.until_received(count + 1))
        seconds.append(time.monotonic() - began)
        await asyncio.sleep(0.04)  # Within every channel's limits, so that none of the time is waiting.
    return seconds


async def _load(whatsapp: Any, seconds: float) -> list[list[object]]:
    """Each message is due at its moment, whether or not earlier ones have been taken. All are answered meanwhile."""

    async def post(number: int, due: float) -> float:
        message = whatsapp.message(1000 + number % 800, f"Where is my order {number}?")
        assert await whatsapp.post(whatsapp.batch(message)) == 200
        return time.monotonic() - due

    posts, began, sent_before = [], time.monotonic(), len(whatsapp.sent)
    for number in range(int(RATE * seconds)):
        await asyncio.sleep((due := began + number / RATE) - time.monotonic())
        posts.append(asyncio.create_task(post(number, due)))
    waits = await asyncio.gather(*posts)
    return [
        ["Acknowledged in, ms: median, 95%, 99%", ", ".join(_spread(waits))],
        ["Acknowledged within 250 ms", f"{sum(each <= ACKNOWLEDGED_WITHIN for each in waits) / len(waits):.2%}"],
        ["Answers sent meanwhile", f"{len(whatsapp.sent) - sent_before:,} for {len(waits):,} messages"],
    ]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--turns", type=int, default=200, help="on each channel")
    options.add_argument("--seconds", type=float, default=30, help="of load on the webhook")
    options.add_argument("--postgres", action="store_true")
    asyncio.run(main(**vars(options.parse_args())))
