"""Drives mixed traffic while the model, speech service, each messenger, the callback and the disk fail in turn."""

import asyncio
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from midrun import wiring
from midrun.agent.notices import DEFAULTS
from midrun.memory import sessions, views
from midrun.memory.database import Tx
from scripts.faults.agents import LABEL
from scripts.faults.outages import outages
from scripts.faults.traffic import Traffic
from scripts.faults.verdict import judge
from scripts.stage import open_stage, parser, print_table
from tests.fakes.callback import Callback
from tests.fakes.speech import FakeSpeech

CATCH_UP_SECONDS = 60
DELAYED = DEFAULTS["en"]["delayed"]


async def trouble_run(
    messages: int, postgres: bool, longest: float, ways: int | None = None, seed: int = 1
) -> list[str]:
    async with open_stage(postgres) as stage, FakeSpeech() as speech, Callback() as callback:
        traffic = Traffic(stage, 200, seed, lambda: [server.url])
        await traffic.set_up(callback=callback, speech={"base_url": speech.url})
        server = await stage.start()
        await traffic.warm_up(server)
        traffic.notes_differ = True
        plan = _plan(outages(stage.model, speech, traffic.lines, server.process.pid), longest, ways, seed)
        rate, rows, problems = messages / sum(seconds for _, _, seconds in plan), [], []
        # Traffic flows during the outages and the catching up alike, but faster during the outages.
        for name, outage, seconds in plan:
            with outage():
                await _write_for(traffic, rate, seconds)
                shown = [down["dependency"] for down in (await server.http.get("/readyz")).json()["down"]]
            owed, recovered_at = {chat: labels[-1] for chat, labels in traffic.sent.items()}, time.monotonic()
            while _unanswered(traffic, owed) and time.monotonic() < recovered_at + 3 * CATCH_UP_SECONDS:
                await _write_for(traffic, 3, 0.3)
            caught_up = time.monotonic() - recovered_at
            rows.append([name, f"{seconds:.0f}", ", ".join(shown), f"{caught_up:.1f}"])
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
            problems += [f"{name}: the backlog took {caught_up:.0f} s"] * (caught_up > CATCH_UP_SECONDS)
        await traffic.flow(rate, lambda: traffic.count >= messages)
        print_table(["Outage", "Seconds", "Shown as down", "Backlog answered in, s"], rows)
        problems += await judge(stage, traffic)
        counts = Counter[str]()
        async with wiring.open_store(stage.settings) as store:
            problems += await store.db.read(lambda tx: list(_check_answers(tx, counts)))
        problems += [
            f"{chat} was not answered"
            for chat in _unanswered(traffic, {c: each[-1] for c, each in traffic.sent.items()})
        ]
        print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
        print(
            "\n".join(problems[:20]) or "Every customer got an answer to their last message, and every file was read."
        )
        return problems


def _plan(known: dict[str, Any], longest: float, ways: int | None, seed: int) -> list[tuple[str, Any, float]]:
    """Most outages are short. Each dependency also has one of the longest, and a short run has those first."""
    draw = random.Random(seed)
    names = draw.sample(sorted(known), len(known))
    longest_ones = list({name.partition(":")[0]: name for name in names}.values())
    chosen = [*longest_ones, *(name for name in names if name not in longest_ones)][:ways]
    return [
        (name, known[name], longest if name in longest_ones else draw.uniform(0.03, 0.2) * longest)
        for name in draw.sample(chosen, len(chosen))
    ]


async def _write_for(traffic: Traffic, rate: float, seconds: float) -> None:
    end = time.monotonic() + seconds
    await traffic.write(rate, lambda: time.monotonic() > end)


def _unanswered(traffic: Traffic, labels: dict[str, str]) -> list[str]:
    """The chats that have had no answer which covers their message."""
    covered: dict[str, int] = {}
    received = "\n".join(text for line in traffic.lines.values() for text in line.received())
    for chat, _, number in (label.partition("#") for label in LABEL.findall(received)):
        covered[chat] = max(covered.get(chat, -1), int(number))
    return [chat for chat, label in labels.items() if covered.get(chat, -1) < int(label.partition("#")[2])]


def _check_answers(tx: Tx, counts: Counter[str]) -> Iterator[str]:
    for session in sessions.table.select(tx, "title != ''"):
        conversation = views.conversation(tx, session.id)
        for message in conversation.messages:
            if message.content.error:
                yield f"{session.key}: a good file was marked unreadable: {message.content.error}"
        texts = [reply.body.text for reply in conversation.replies]
        counts["holding notices"] += texts.count(DELAYED)
        if any(one == other == DELAYED for one, other in pairwise(texts)):
            yield f"{session.key}: two holding notices for one answer"
        given_up = [reply for reply in conversation.replies if reply.state in ("failed", "uncertain")]
        unknown = [call for view in conversation.runs for call in view.calls if call.status == "unknown"]
        counts["replies given up"] += len(given_up)
        counts["flagged"] += bool(session.flag)
        if bool(given_up or unknown) != bool(session.flag):
            yield f"{session.key}: {len(given_up)} replies given up, {len(unknown)} unknown calls, flag: {session.flag}"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--messages", type=int, default=5000)
    options.add_argument("--postgres", action="store_true")
    options.add_argument("--longest", type=float, default=130, help="seconds of the longest outages")
    options.add_argument("--ways", type=int, help="how many of the outages; by default all")
    options.add_argument("--seed", type=int, default=1)
    sys.exit(bool(asyncio.run(trouble_run(**vars(options.parse_args())))))
