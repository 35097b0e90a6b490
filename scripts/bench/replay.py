"""Times `midrun replay` on text conversations of ten messages each, with an instant model on loopback."""

import asyncio
import json
import os
import random
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from scripts.stage import answer_at_once, memory_mb, open_stage, parser, print_table
from tests.processes import start

PHRASE = "where is my order the teapot arrived broken can I return it please thanks tomorrow доставка заказ когда"


def write_recording(path: Path, messages: int, burst: int = 1) -> None:
    """Sessions are interleaved, and each burst of messages is a turn."""
    draw, sessions = random.Random(1), max(messages // 10, 1)
    with path.open("w") as file:
        for number in range(messages):
            text = " ".join([*draw.choices(PHRASE.split(), k=draw.randint(3, 20)), str(number)])
            file.write(
                json.dumps({"session": f"s{number % sessions}", "at": number // sessions // burst * 600, "text": text})
                + "\n"
            )


def processor_seconds() -> float:
    """Of the child processes that have ended."""
    return os.times().children_user + os.times().children_system


async def replay(messages: int, burst: int) -> list[str]:
    def answer(call: Any) -> None:
        stage.model.calls.clear()
        answer_at_once(call)

    async with open_stage(script=answer) as stage:
        write_recording(stage.folder / "month.jsonl", messages, burst)
        began, peak, spent = time.monotonic(), 0.0, processor_seconds()
        process = await start(stage.folder, "replay", "month.jsonl")
        finishing = asyncio.create_task(process.communicate())
        while not (await asyncio.wait([finishing], timeout=0.1))[0]:
            with suppress(OSError, StopIteration):
                peak = memory_mb(process.pid, "VmHWM")
        seconds, spent = time.monotonic() - began, processor_seconds() - spent
        assert process.returncode == 0, finishing.result()
        with (stage.folder / "midrun-out/runs.jsonl").open() as runs:
            turns = sum(1 for _ in runs)
    return [f"{messages:,}", f"{turns:,}", f"{seconds:.1f}", f"{spent:.1f}", f"{turns / seconds:.0f}", f"{peak:.0f}"]


async def main(sizes: list[int], burst: int) -> None:
    rows = [await replay(messages, burst) for messages in sizes]
    print_table(["Messages", "Turns", "Seconds", "Processor seconds", "Turns a second", "Peak memory, MB"], rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("sizes", type=int, nargs="*", default=[10_000, 100_000])
    options.add_argument("--burst", type=int, default=1, help="messages that arrive together")
    asyncio.run(main(**vars(options.parse_args())))
