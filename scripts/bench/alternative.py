"""Puts midrun and nanobot through the same Telegram measurements, one after the other, on the same fakes.

Install nanobot-ai with its Telegram dependencies into an environment of its own, and name that Python.
"""

import asyncio
import json
from pathlib import Path

from scripts.bench.serve import Row, through_telegram
from scripts.stage import ANSWER, Stage, memory_mb, open_stage, parser, print_table
from tests.processes import Served
from tests.serve.helpers import free_port

# nanobot has no setting for the Bot API's address, so its library's builder is given one. And it
# downloads a tokenizer to count with, for which one that counts bytes stands in.
LAUNCH = """
import os, telegram.ext, tiktoken, nanobot.cli.entry, nanobot.utils.token_encoding
ranks = {bytes([byte]): byte for byte in range(256)}
counter = tiktoken.Encoding("bytes", pat_str=r"\\S+|\\s+", mergeable_ranks=ranks, special_tokens={})
nanobot.utils.token_encoding._build_encoding = lambda: counter
builder = telegram.ext.Application.builder
telegram.ext.Application.builder = lambda: builder().base_url(os.environ["BOT_API"] + "/bot")
nanobot.cli.entry.main()
"""


def nanobot(stage: Stage, python: Path) -> Served:
    """Its defaults, but for streaming, which would send a reply's first words and then edit them."""
    settings = {
        "agents": {"defaults": {"workspace": str(stage.folder / "workspace"), "model": "fake", "provider": "custom"}},
        "providers": {"custom": {"apiKey": "none", "apiBase": stage.model.base_url}},
        "channels": {
            "telegram": {"enabled": True, "token": stage.telegram.token, "allowFrom": ["*"], "streaming": False}
        },
        "gateway": {"port": free_port()},
    }
    (stage.folder / "nanobot.json").write_text(json.dumps(settings))
    stage.model.check_order = False
    environment = {"HOME": str(stage.folder), "BOT_API": stage.telegram.url}
    return Served(stage.folder, "gateway", "--config", "nanobot.json", command=[python, "-c", LAUNCH], **environment)


async def measure(python: Path | None) -> list[Row]:
    async with open_stage() as stage:
        bot = nanobot(stage, python) if python else Served(stage.folder)
        await bot.spawn()
        try:
            stage.telegram.write(999, "Are you there?")
            assert await stage.telegram.replies(1, 999) == [ANSWER]
            memory = ("Memory after one turn", f"{memory_mb(bot.process.pid):.0f} MB")
            return [*[row async for row in through_telegram(stage)], memory]
        finally:
            await bot.kill()


async def main(python: Path) -> None:
    ours, theirs = await measure(None), await measure(python)
    print_table(["", "midrun", "nanobot"], [[*row, other] for row, (_, other) in zip(ours, theirs, strict=True)])


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("python", type=Path)
    asyncio.run(main(**vars(options.parse_args())))
