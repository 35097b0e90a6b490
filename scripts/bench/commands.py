"""Times each command from start to exit, and the MCP server's calls, in a starter project with an instant model."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

from scripts.bench.replay import write_recording
from scripts.stage import open_stage, parser, print_table
from tests.cli.test_commands import capable
from tests.cli.test_mcp_server import connect, use
from tests.processes import MEDIA, midrun

ROUNDS = 5


async def timed(work: Callable[[], Awaitable[object]]) -> str:
    seconds = []
    for _ in range(ROUNDS):
        began = time.monotonic()
        await work()
        seconds.append(time.monotonic() - began)
    return f"{median(seconds):.2f}"


async def main(postgres: bool) -> None:
    async with open_stage(postgres) as stage:
        folder = stage.folder
        stage.configure(agents={"default": {"tools": ["tools.py"], "knowledge": "knowledge"}})
        write_recording(folder / "small.jsonl", 3)
        write_recording(folder / "large.jsonl", 1000)

        async def command(*arguments: object, stdin: bytes = b"") -> None:
            shutil.rmtree(folder / ".midrun/cache", ignore_errors=True)
            result = await midrun(folder, *arguments, stdin=stdin)
            assert result.status == 0, result

        server = await stage.start("serve", MIDRUN_AGENTS__DEFAULT__TOOLS="[]", MIDRUN_AGENTS__DEFAULT__KNOWLEDGE=".")
        for number in range(2000):
            await server.send(f"Message {number}", f"s{number % ROUNDS}")
        await server.kill(15)
        sessions = iter(range(ROUNDS))
        commands: dict[str, Callable[[], Awaitable[object]]] = {
            "`--help`": partial(command, "--help"),
            "`init`": partial(command, "init"),
            "`replay`, 3 turns": partial(command, "replay", "small.jsonl"),
            "`replay`, 1,000 turns": partial(command, "replay", "large.jsonl"),
            "`normalize`, a screenshot": partial(command, "normalize", MEDIA / "order-1042.png"),
            "`normalize --ocr`, a screenshot": partial(command, "normalize", "--ocr", MEDIA / "order-1042.png"),
            "`normalize`, a voice note": partial(command, "normalize", MEDIA / "correction.ogg"),
            "`chat`, one turn": partial(command, "chat", stdin=b"Hello\n"),
            "`runs`": partial(command, "runs"),
            "`forget`, 400 messages": lambda: command("forget", f"s{next(sessions)}"),
            "`operators list`": partial(command, "operators", "list"),
        }
        rows = [[name, await timed(work)] for name, work in commands.items()]

        async def open_mcp() -> None:
            async with connect(folder) as client:
                await client.list_tools()

        rows.append(["`mcp`, connect and list tools", await timed(open_mcp)])
        async with connect(folder) as client:
            calls: dict[str, dict[str, object]] = {
                "save_agent": {"max_steps": 9},
                "validate": {},
                "send_test_messages": {"messages": [{"text": "Hi"}]},
            }
            rows += [
                [f"MCP `{name}`", await timed(partial(use, client, name, **given))] for name, given in calls.items()
            ]
        stage.model.script = capable
        rows.append(["`doctor`", await timed(partial(command, "doctor"))])
    print_table(["Command", "Median, s"], rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--postgres", action="store_true")
    asyncio.run(main(**vars(options.parse_args())))
