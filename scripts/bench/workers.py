"""Times one and two media workers of one core each, on PostgreSQL, over the same public voice notes."""

import asyncio
import time
from pathlib import Path

from midrun import wiring
from midrun.memory import inbox
from midrun.memory.database import ANY_KEY, until
from scripts.bench.speech_clips import as_note, read_clips
from scripts.stage import open_stage, parser, print_table
from tests.processes import COMMAND


async def notes_a_second(speech: Path, workers: int) -> float:
    """No agent runs, since on two cores it would take its time from the second worker."""
    async with open_stage(on_postgres=True) as stage, wiring.open_store(stage.settings) as store:
        clips = [clip for clip in read_clips(speech, "held-out") if clip.text and clip.seconds <= 15]
        notes = [as_note(clip, stage.folder).path for clip in clips]
        server = await stage.start("serve", "--queues", "none")
        for core in range(workers):
            pinned = ["taskset", "--cpu-list", str(core), *COMMAND]
            await stage.start("worker", "--queues", "media", command=pinned, MIDRUN_SPEECH__PRELOAD="true")
        await asyncio.sleep(5)  # For every worker to have loaded its model.
        began = time.monotonic()
        for number, note in enumerate(notes):
            await server.send(session=f"s{number}", file=note)
        await until(store.db, "session", ANY_KEY, lambda tx: not inbox.unfinished_jobs(tx))
        return len(notes) / (time.monotonic() - began)


async def main(speech: Path) -> None:
    rates = [await notes_a_second(speech, workers) for workers in (1, 2)]
    rows = [[count, f"{rate:.2f}", f"{rate / rates[0]:.2f}x"] for count, rate in enumerate(rates, 1)]
    print_table(["Media workers of one core", "Notes a second", "Speed-up"], rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("speech", type=Path, help="the folder of public clips, with manifest.jsonl")
    asyncio.run(main(**vars(options.parse_args())))
