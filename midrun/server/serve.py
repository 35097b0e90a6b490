"""Starts everything that `midrun serve` runs, and stops it in order."""

import asyncio
import gc
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from midrun import logs
from midrun.common.tasks import run_together
from midrun.config import secrets_of
from midrun.errors import UserError
from midrun.memory.database import StoreError
from midrun.server.app import create_app
from midrun.server.background import stop_on_signals, until_set
from midrun.server.console.sign_in import LINK_MINUTES, one_time_link
from midrun.server.metrics import ErrorCounter
from midrun.server.running import TOKEN_FILE, keep_running, open_site, owning_data
from midrun.server.site import Site
from midrun.server.spans import exporting_spans
from midrun.settings import Settings
from midrun.stranded import stranded_replies
from midrun.terminal import say, warn


async def serve(settings: Settings, queues: list[str], *, live_tools: bool) -> None:
    stopping = stop_on_signals()
    logging.getLogger("midrun").addHandler(ErrorCounter())
    token_is_set = bool(settings.http.token)
    with owning_data(settings), exporting_spans(), _listen(settings.http.host, settings.http.port) as listener:
        logs.set_up(secrets_of(settings), structured=True)  # A generated token is a secret too.
        async with open_site(settings, stopping, live_tools=live_tools) as site:
            await _announce(site, listener, token_is_set)
            await run_together(_serve_http(site, listener), until_set(stopping, keep_running(site, queues, say)))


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
        if settings.uses_builtin_responder(name):
            say(f"Agent {name}: no model is named, so the built-in responder answers.")
