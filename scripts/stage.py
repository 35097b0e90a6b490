"""What the benchmarks and fault runs share: a project folder wired to the fake Telegram and model."""

import argparse
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from midrun.config import load_settings
from midrun.settings import Settings
from tests.fakes.model import FakeModel
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.postgres import Postgres
from tests.processes import API_TOKEN, Served, write_config

ANSWER = "Thank you, that is noted."


@dataclass
class Stage:
    folder: Path
    model: Any
    telegram: Any
    postgres: Any
    stack: AsyncExitStack
    database_url: str | None

    def configure(self, **tables: Any) -> None:
        settings: dict[str, Any] = {
            "model": {"name": "fake", "base_url": self.model.base_url},
            "telegram": {"token": TOKEN, "api_url": self.telegram.url, "allow": ["*"]},
            "http": {"port": 0, "token": API_TOKEN},
        }
        settings |= {name: settings.get(name, {}) | table for name, table in tables.items()}
        write_config(self.folder, **settings | ({"database_url": self.database_url} if self.database_url else {}))

    @property
    def settings(self) -> Settings:
        return load_settings(self.folder / "midrun.toml")

    async def start(self, *arguments: str, **options: Any) -> Any:
        return await self.stack.enter_async_context(Served(self.folder, *arguments, **options))


@asynccontextmanager
async def open_stage(on_postgres: bool = False, script: Callable[[Any], object] | None = None) -> AsyncIterator[Stage]:
    """Commits are durable on either database."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="midrun-stage-")))
        postgres = stack.enter_context(Postgres(durable=True)) if on_postgres else None
        model = await stack.enter_async_context(FakeModel(script or answer_at_once, check_spec=False))
        telegram = await stack.enter_async_context(FakeTelegram())
        stage = Stage(folder, model, telegram, postgres, stack, postgres and postgres.new_database())
        stage.configure()
        yield stage


def answer_at_once(call: Any) -> None:
    call.answer(ANSWER)


def parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    names = list(header)
    for row in (names, ["---"] * len(names), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6
