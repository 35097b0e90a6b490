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
from pydantic import SecretStr

from midrun import logs, wiring
from midrun.common.tasks import run_together, supervise
from midrun.config import secrets_of
from midrun.errors import UserError
from midrun.intake.supervisor import run_channels
from midrun.memory.database import StoreError
from midrun.memory.private import make_private
from midrun.server.app import create_app
from midrun.server.background import clean_up, stop_on_signals, until_set
from midrun.server.console.sign_in import LINK_MINUTES, one_time_link
from midrun.server.metrics import EventCounter
from midrun.server.site import Site
from midrun.server.worker import perform_jobs
from midrun.settings import Settings
from midrun.stranded import stranded_replies
from midrun.terminal import say, warn

TOKEN_FILE = "http-token"


async def serve(settings: Settings, queues: list[str], *, live_tools: bool) -> None:
    stopping = stop_on_signals()
    logging.getLogger("midrun").addHandler(EventCounter())
    async with AsyncExitStack() as stack:
        wiring.secure_data_dir(settings)
        if not settings.database_url:
            stack.enter_context(wiring.only_server(settings))
        listener = stack.enter_context(_listen(settings.http.host, settings.http.port))
        token_is_set = bool(settings.http.token)
        settings.http.token = settings.http.token or _generated_token(settings)
        logs.set_up(secrets_of(settings), structured=True)  # A generated token is a secret too.
        store = await stack.enter_async_context(wiring.open_store(settings))
        channels = await stack.enter_async_context(wiring.open_channels(settings))
        opening = wiring.open_pipeline(settings, store, channels, serving=True, live_tools=live_tools)
        site = Site(settings, await stack.enter_async_context(opening), stopping)
        await _announce(site, listener, token_is_set)
        background = run_together(
            perform_jobs(settings, site.pipeline, queues),
            store.db.lead("clean-up", lambda: supervise(lambda: clean_up(store, settings.retention_days))),
            run_channels(site.pipeline, settings.agents, settings.default_agent, say),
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


def _generated_token(settings: Settings) -> SecretStr:
    path = settings.data_dir / TOKEN_FILE
    path.touch(mode=0o600)
    make_private(path)
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(32) + "\n")
    return SecretStr(path.read_text().strip())


async def _announce(site: Site, listener: socket.socket, token_is_set: bool) -> None:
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
    if not token_is_set:
        say(f"The API token is in {settings.data_dir / TOKEN_FILE}")
    for finding in await site.db.read(stranded_replies, settings):
        warn(f"{finding.subject}: {finding.text}. {finding.fix}")
    for name in settings.agents:
        if not settings.model_of(name).is_named:
            say(f"Agent {name}: no model is named, so the built-in responder answers.")
