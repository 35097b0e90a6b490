"""Performing jobs: in `midrun serve`, and on PostgreSQL in any number of `midrun worker` processes."""

from collections.abc import Collection
from contextlib import AsyncExitStack

from midrun import wiring
from midrun.common.setting_types import revealed
from midrun.common.tasks import run_together
from midrun.errors import UserError
from midrun.intake.pipeline import Pipeline
from midrun.server.background import preload_speech, stop_on_signals, until_set
from midrun.server.spans import exporting_spans
from midrun.settings import Settings
from midrun.terminal import say

QUEUES = ("media", "agent")


def parse_queues(text: str, settings: Settings) -> list[str]:
    queues = [name for name in text.replace(",", " ").lower().split() if name != "none"]
    if unknown := [name for name in queues if name not in QUEUES]:
        raise UserError(f"--queues: there is no queue named {unknown[0]!r}; they are {' and '.join(QUEUES)}")
    if not settings.database_url and set(queues) != set(QUEUES):
        raise UserError("--queues needs PostgreSQL (set database_url): on SQLite, one process does all the work")
    return queues


async def perform_jobs(settings: Settings, pipeline: Pipeline, queues: Collection[str]) -> None:
    """Runs until cancelled."""

    async def chores() -> None:
        await run_together(
            pipeline.health.report(), *([preload_speech(settings, pipeline)] if "media" in queues else [])
        )

    if url := revealed(settings.database_url):
        from midrun.memory.postgres import queue
        from midrun.memory.postgres.store import SharedFiles

        files = pipeline.store.files
        assert isinstance(files, SharedFiles)
        await run_together(queue.work(pipeline.store.db, url, queues, pipeline.perform), files.tidy(), chores())
    else:
        async with pipeline.working():
            await chores()


async def worker(settings: Settings, queues: Collection[str], *, live_tools: bool) -> None:
    if not settings.database_url:
        raise UserError("midrun worker needs PostgreSQL (set database_url): on SQLite, midrun serve does all the work")
    stopping = stop_on_signals()
    async with AsyncExitStack() as stack:
        stack.enter_context(exporting_spans())
        store = await stack.enter_async_context(wiring.open_store(settings))
        channels = await stack.enter_async_context(wiring.open_channels(settings))  # For their downloads.
        opening = wiring.open_pipeline(settings, store, channels, serving=True, live_tools=live_tools)
        pipeline = await stack.enter_async_context(opening)
        say(f"The worker is ready for {' and '.join(queues)} jobs.")
        await until_set(stopping, perform_jobs(settings, pipeline, queues))
