"""All that a server does apart from listening: `midrun serve`, or an App inside someone's program."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

from pydantic import SecretStr

from midrun import wiring
from midrun.common.tasks import run_together, supervise
from midrun.intake.supervisor import run_channels
from midrun.memory.private import make_private
from midrun.server import metrics
from midrun.server.background import clean_up
from midrun.server.site import Site
from midrun.server.worker import perform_jobs
from midrun.settings import Settings

TOKEN_FILE = "http-token"


@contextmanager
def owning_data(settings: Settings) -> Iterator[None]:
    """Take the data folder, and give the settings an API token if they have none."""
    wiring.secure_data_dir(settings)
    with nullcontext() if settings.database_url else wiring.only_server(settings):
        settings.http.token = settings.http.token or _generated_token(settings)
        yield


@asynccontextmanager
async def open_site(settings: Settings, stopping: asyncio.Event, *, live_tools: bool) -> AsyncIterator[Site]:
    metrics.start_counting()
    async with (
        wiring.open_store(settings) as store,
        wiring.open_channels(settings) as channels,
        wiring.open_pipeline(settings, store, channels, serving=True, live_tools=live_tools) as pipeline,
    ):
        yield Site(settings, pipeline, stopping)


async def keep_running(site: Site, queues: Collection[str], announce: Callable[[str], None]) -> None:
    """Runs until cancelled."""
    settings, store = site.settings, site.pipeline.store
    await run_together(
        perform_jobs(settings, site.pipeline, queues),
        store.db.lead("clean-up", lambda: supervise(lambda: clean_up(store, settings.retention_days))),
        run_channels(site.pipeline, settings.agents, settings.default_agent, announce),
    )


def _generated_token(settings: Settings) -> SecretStr:
    path = settings.data_dir / TOKEN_FILE
    path.touch(mode=0o600)
    make_private(path)
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(32) + "\n")
    return SecretStr(path.read_text().strip())
