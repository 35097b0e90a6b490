"""Times `import midrun`, and a turn through an App with an instant function and durable commits."""

import asyncio
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from statistics import median, quantiles

import midrun
from scripts.stage import parser, print_table
from tests.postgres import Postgres

TURNS = 500
IMPORT = "import time; began = time.perf_counter(); import midrun; print(time.perf_counter() - began)"


@midrun.tool
async def note(text: str) -> str:
    return text


async def answer(run: midrun.Run) -> str:
    text = run.messages[-1].text
    return await run.call(note, text=text) if text.startswith("Note") else text


async def turns(app: midrun.App, text: str, session: str) -> str:
    """`session` may hold the turn's number, as `{}`."""
    seconds, last = [], dict[str, int]()
    for number in range(TURNS):
        name, began = session.format(number), time.perf_counter()
        await app.send(name, text)
        last[name] = (await anext(app.replies(name, last.get(name, 0)))).id
        seconds.append(time.perf_counter() - began)
    return f"median {median(seconds) * 1000:.1f} ms, 95% {quantiles(seconds, n=20)[-1] * 1000:.1f} ms"


async def main(postgres: bool) -> None:
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(5)]
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="midrun-bench-"))
        url = stack.enter_context(Postgres(durable=True)).new_database() if postgres else None
        async with midrun.App(answer, data_dir=folder, database_url=url) as app:
            rows = [
                ("`import midrun`", f"{median(imports):.3f} s"),
                ("A turn in a new session", await turns(app, "Where is it?", "new-{}")),
                (f"A turn in one session of {TURNS}", await turns(app, "Where is it?", "long")),
                ("A turn with a side effect", await turns(app, "Note this.", "effect-{}")),
            ]
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--postgres", action="store_true")
    asyncio.run(main(**vars(options.parse_args())))
