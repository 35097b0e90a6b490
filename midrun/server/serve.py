"""Starts everything that `midrun serve` runs, and stops it in order."""

import asyncio
import gc
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

import uvicorn

from intake.tasks import keep_running, run_together
from memory.database import StoreError
from midrun import wiring
from midrun.errors import UserError
from midrun.server import channels
from midrun.server.app import create_app
from midrun.server.background import clean_up, stop_on_signals, until_set
from midrun.server.console.sign_in import LINK_MINUTES, one_time_link
from midrun.server.metrics import EventCounter
from midrun.server.site import Site
from midrun.server.worker import perform_jobs
from midrun.settings import Settings, revealed
from midrun.terminal import say

TOKEN_FILE = "http-token"


async def serve(settings: Settings, queues: list[str], *, live_tools: bool) -> None:
    stopping = stop_on_signals()
    logging.getLogger("midrun").addHandler(EventCounter())
    async with AsyncExitStack() as stack:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not settings.database_url:
            stack.enter_context(wiring.only_server(settings))
        listener = stack.enter_context(_listen(settings.http.host, settings.http.port))
        store = await stack.enter_async_context(wiring.open_store(settings))
        pipeline = await stack.enter_async_context(
            wiring.open_pipeline(settings, store, serving=True, live_tools=live_tools)
        )
        site = Site(settings, pipeline, _api_token(settings), channels.open_bots(settings, pipeline, stack), stopping)
        await _announce(site, listener)
        background = run_together(
            perform_jobs(settings, pipeline, queues),
            store.db.lead("clean-up", lambda: keep_running(lambda: clean_up(store, settings.retention_days))),
            *channels.work(site, stack),
        )
        await run_together(_serve_http(site, listener), until_set(stopping, background))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The server is only one of the things that a signal has to stop.


async def _serve_http(site: Site, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_app(site),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    gc.freeze()  # What start-up has built stays for good, and need not be walked by every collection.
    serving = asyncio.create_task(server.serve([listener]), name="http")
    try:
        await site.stopping.wait()
    finally:
        site.stopping.set()
        site.db.signals.fire_all()
        server.should_exit = True
        await serving


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"cannot listen on {host}, port {port}: {cause}; set http.host or http.port") from None


def _api_token(settings: Settings) -> str:
    if token := revealed(settings.http.token):
        return token
    path = settings.data_dir / TOKEN_FILE
    path.touch(mode=0o600)
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(32) + "\n")
    return path.read_text().strip()


async def _announce(site: Site, listener: socket.socket) -> None:
    settings = site.settings
    host, port = listener.getsockname()[:2]
    host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    url = f"http://{host}:{port}"
    try:
        link = url + await one_time_link(site)
        console = f"Console (the link signs in once, within {LINK_MINUTES} minutes): {link}"
    except StoreError:  # With a full disk, the server still starts.
        console = f"Console: {url}"
    say(f"midrun is listening on {url}", "bold")
    say(console)
    if not settings.http.token:
        say(f"The API token is in {settings.data_dir / TOKEN_FILE}")
    for name in settings.agents:
        if not settings.model_of(name).is_named:
            say(f"Agent {name}: no model is named, so the built-in responder answers.")
