"""Each way in which a dependency fails, as something to switch on for a while."""

import asyncio
import resource
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from aiohttp import web

from scripts.faults.lines import Line
from tests.fakes.server import hang_up, proxy_page

Answer = Callable[[Any], Awaitable[web.Response | None]]
Outage = Callable[[], AbstractContextManager[None]]


def outages(model: Any, speech: Any, lines: dict[str, Line], pid: int) -> dict[str, Outage]:
    telegram, whatsapp, slack, callback = (lines[letter].fake for letter in "twsh")
    common: dict[str, Answer | None] = {"hangs up": hang_up, "stalls": None, "a proxy's 404": proxy_page}
    of_openai = common | {
        "503": _error(503),
        "429": _error(429, headers={"Retry-After": "20"}),
        "a revoked key": _error(401),
        "no credit": _error(400, "Your credit balance is too low."),
    }
    bad_gateway: Answer = partial(proxy_page, status=502)
    of_telegram = common | {"502": bad_gateway, "a revoked token": _telegram_error(401)}
    of_whatsapp = {
        "an expired token": _json(401, {"error": {"code": 190}}),
        "an unpaid bill": _json(400, {"error": {"code": 131042}}),
        "the rate limit": _json(429, {"error": {"code": 130429}}),
    }
    of_slack = {
        "a revoked token": _json(200, {"ok": False, "error": "token_revoked"}),
        "429": _json(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "10"}),
    }
    ways: dict[str, tuple[Any, dict[str, Answer | None]]] = {
        "model": (model, of_openai | {"an error in a 200": _error(200)}),
        "speech": (speech, of_openai),
        "Telegram": (telegram, of_telegram | {"429": _telegram_error(429, retry_after=10)}),
        "WhatsApp": (whatsapp, common | {"502": bad_gateway} | of_whatsapp),
        "Slack": (slack, common | {"502": bad_gateway} | of_slack),
        "callback": (callback, common | {"503": _error(503), "401": _error(401)}),
    }
    found: dict[str, Outage] = {
        f"{name}: {way}": partial(_answering, server, answer)
        for name, (server, answers) in ways.items()
        for way, answer in answers.items()
    }
    return found | {
        "Telegram: downloads 502": partial(_without_downloads, telegram, "/file/"),
        "WhatsApp: downloads 502": partial(_without_downloads, whatsapp, "/attachments"),
        "Slack: downloads 502": partial(_without_downloads, slack, "/files/"),
        "Slack: the socket is cut": partial(_without_socket, slack),
        "disk: full": partial(_disk_full, pid),
    }


def _json(status: int, body: dict[str, Any], headers: dict[str, str] | None = None) -> Answer:
    async def answer(_: Any) -> web.Response:
        return web.json_response(body, status=status, headers=headers)

    return answer


def _error(status: int, message: str = "It went wrong.", headers: dict[str, str] | None = None) -> Answer:
    return _json(status, {"error": {"message": message}}, headers)


def _telegram_error(status: int, **parameters: int) -> Answer:
    return _json(status, {"ok": False, "error_code": status, "description": "Refused", "parameters": parameters})


@contextmanager
def _answering(server: Any, answer: Answer | None) -> Iterator[None]:
    """Without an answer, requests stall until the outage ends, and are then cut off as by a restart."""
    is_over = asyncio.Event()

    async def stall(request: Any) -> web.Response:
        await is_over.wait()
        response: web.Response = await hang_up(request)
        return response

    server.trouble = answer or stall
    try:
        yield
    finally:
        server.trouble = None
        is_over.set()


@contextmanager
def _without_downloads(server: Any, path: str) -> Iterator[None]:
    async def refuse_files(request: Any) -> web.Response | None:
        return await proxy_page(request, 502) if request.path.startswith(path) else None

    with _answering(server, refuse_files):
        yield


@contextmanager
def _without_socket(slack: Any) -> Iterator[None]:
    """What is written meanwhile has to be fetched from the history."""
    for socket in slack.sockets:
        slack.later(socket.close())
    with _answering(slack, hang_up):
        yield


@contextmanager
def _disk_full(pid: int) -> Iterator[None]:
    """The process can write no file, whether the store's or a download."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
