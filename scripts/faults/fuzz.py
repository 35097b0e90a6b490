"""Feeds mutated recordings, exports and updates to their readers, under a cap on time and memory.

Each input must give a result or a clear error. Inputs that do not are kept in the working folder.
"""

import json
import logging
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from telegram import User

from midrun.intake.channels.telegram.updates import read_update
from midrun.intake.recordings.find import find_chats
from midrun.intake.recordings.values import ReadOptions
from midrun.memory.table import dump
from scripts.stage import parser
from tests.fakes.telegram import ME
from tests.processes import MEDIA
from tests.serve.test_telegram_formats import KINDS, MESSAGE

SECONDS_EACH = 5
MEMORY_BYTES = 1 << 30
SPLICES = [
    b"null",
    b"[]",
    b"{}",
    b"-1",
    b"1e999",
    b'"\\ud800"',
    b"\0",
    b"\r",
    b"\xff",
    b"[" * 5000,
    b"9" * 5000,
    b" - ",
    b": ",
]


class TooSlow(BaseException):
    """Not an Exception, so that no reader can take it for bad input."""


def mutated(data: bytes, draw: random.Random) -> bytes:
    for _ in range(draw.choice([1, 1, 2, 5])):
        start = draw.randrange(len(data) + 1)
        end, other = start + draw.choice([0, 1, 4, 30]), draw.randrange(len(data) + 1)
        piece = draw.choice(
            [b"", draw.randbytes(1), draw.choice(SPLICES), data[other : other + 30], data[start:end] * 2000]
        )
        data = data[:start] + piece + data[end:]
    return data


def read(name: str, data: bytes) -> str:
    """Returns how it went."""
    if name == "update":
        with suppress(ValueError, RecursionError):  # The webhook and the Bot API client refuse what is not JSON.
            return "read" if read_update(json.loads(data), User.de_json(ME)) else "refused"
        return "refused"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / name).write_bytes(data)
        (scratch := Path(folder) / "scratch").mkdir()
        found = find_chats([path], ReadOptions(), scratch)
        for line in (line for chat in found.chats for line in chat.load()):
            dump(line)
        return "refused" if found.errors else "read"


def too_slow(*_: object) -> None:
    raise TooSlow


def main(folders: list[Path], count: int, seed: int) -> bool:
    files = [path for folder in [MEDIA, *folders] for path in sorted(folder.rglob("*"))]
    seeds = [
        (path.name, path.read_bytes())
        for path in files
        if path.suffix in (".jsonl", ".txt", ".zip") or path.stem == "result"
    ]
    seeds += [("update", json.dumps({"update_id": 1, "message": MESSAGE | kind[0]}).encode()) for kind in KINDS]
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    draw, outcomes, slowest = random.Random(seed), Counter[str](), 0.0
    for number in range(count):
        name, data = draw.choice(seeds)
        data, began = mutated(data, draw), time.monotonic()
        signal.alarm(SECONDS_EACH)
        try:
            outcomes[read(name, data)] += 1
        except (Exception, TooSlow) as error:
            outcomes["failed"] += 1
            Path(f"fuzz-{number}-{name}").write_bytes(data)
            print(f"fuzz-{number}-{name}: {error!r:.200}")
        signal.alarm(0)
        slowest = max(slowest, time.monotonic() - began)
    print(
        ", ".join(f"{outcome}: {times}" for outcome, times in sorted(outcomes.items())) + f"; slowest {slowest:.2f} s"
    )
    return not outcomes["failed"]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("folders", type=Path, nargs="*", help="further recordings and exports to start from")
    options.add_argument("--count", type=int, default=20_000)
    options.add_argument("--seed", type=int, default=1)
    sys.exit(not main(**vars(options.parse_args())))
