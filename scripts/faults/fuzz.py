"""Feeds mutated recordings, exports and messengers' payloads to their readers, under a cap on time and memory.

Each input must give a result or a clear error. Inputs that do not are kept in the working folder.
"""

import asyncio
import json
import logging
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, Mock

from telegram import User

from midrun.intake.channel import Incoming
from midrun.intake.channels.telegram.business import Accounts, is_business
from midrun.intake.channels.telegram.updates import read_update
from midrun.intake.channels.whatsapp.updates import read_updates
from midrun.intake.payloads import parse_object
from midrun.intake.recordings.find import find_chats
from midrun.intake.recordings.values import ReadOptions
from midrun.memory.table import dump
from scripts.stage import parser
from tests.channels.test_payloads import damaged, read_slack
from tests.fakes.telegram import ME, OWNER, connection_id, person
from tests.fakes.whatsapp import NUMBER
from tests.processes import MEDIA
from tests.serve.test_telegram_formats import KINDS, MESSAGE

PAYLOAD = "payload.json"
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


async def read_payload(body: dict[str, Any]) -> Sequence[object]:
    me = User.de_json(ME)
    if is_business(body):
        connection = {"id": connection_id(OWNER), "user": person(OWNER), "is_enabled": True}
        return await Accounts(Mock(do_api_request=AsyncMock(return_value=connection)), [str(OWNER)]).read(body, me)
    if "update_id" in body:
        return [read_update(body, me)]
    return read_updates(body, NUMBER) if "entry" in body else await read_slack(body, "U00FAKEBOT01")


def read(name: str, data: bytes) -> str:
    """Returns how it went."""
    if name == PAYLOAD:
        try:
            body = parse_object(data)
        except ValueError:
            return "refused"
        items = [dump(each.item) for each in asyncio.run(read_payload(body)) if isinstance(each, Incoming)]
        return "read" if items else "refused"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / name).write_bytes(data)
        (scratch := Path(folder) / "scratch").mkdir()
        found = find_chats([path], ReadOptions(), scratch)
        for line in (line for chat in found.chats for line in chat.load()):
            dump(line)
        return "refused" if found.errors else "read"


def too_slow(*_: object) -> None:
    raise TooSlow


def payloads_in(files: list[Path]) -> Iterator[dict[str, Any]]:
    for fields, *_ in KINDS:
        yield {"update_id": 1, "message": MESSAGE | fields}
        yield {"update_id": 1, "business_message": MESSAGE | fields | {"business_connection_id": connection_id(OWNER)}}
    yield {"update_id": 1, "callback_query": {"from": person(1), "data": "midrun:1:0", "message": MESSAGE}}
    for path in files:
        if path.suffix == ".json" and isinstance(body := json.loads(path.read_bytes()), dict):
            for entry in body.get("entry", []):
                entry["changes"][0]["value"]["metadata"]["phone_number_id"] = NUMBER
            if body.keys() & {"entry", "event", "actions"}:
                yield body


def main(folders: list[Path], count: int, seed: int) -> bool:
    files = [path for folder in [MEDIA, *folders] for path in sorted(folder.rglob("*"))]
    recordings = [
        (path.name, path.read_bytes())
        for path in files
        if path.suffix in (".jsonl", ".txt", ".zip", ".html") or path.stem == "result"
    ]
    payloads = list(payloads_in(files))
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    draw, outcomes, slowest = random.Random(seed), Counter[str](), 0.0
    for number in range(count):
        name, data = draw.choice(recordings)
        if number % 2:
            name, data = PAYLOAD, json.dumps(damaged(draw.choice(payloads), draw)).encode()
        if number % 4 != 1:  # Most payloads with mutated bytes are no JSON, and would reach no reader.
            data = mutated(data, draw)
        began = time.monotonic()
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
    options.add_argument("folders", type=Path, nargs="*", help="further recordings, exports and payloads to start from")
    options.add_argument("--count", type=int, default=20_000)
    options.add_argument("--seed", type=int, default=1)
    sys.exit(not main(**vars(options.parse_args())))
