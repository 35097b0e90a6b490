"""What the fake servers share: a loopback port, and the outside specs where they are at hand."""

import asyncio
import json
from functools import cache
from pathlib import Path

from aiohttp import web

SHARED = Path(__file__).parents[3] / "shared"
PATIENCE = 60


@cache
def spec(name):
    path = SHARED / "specs" / name
    return json.loads(path.read_text()) if path.exists() else None


class Server:
    """Requests that break the real service's rules are refused as it would, and kept in `violations`."""

    def __init__(self):
        self.violations = []
        self._changed = asyncio.Event()

    async def handle(self, request):
        raise NotImplementedError

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def notify(self):
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition, patience=PATIENCE):
        async with asyncio.timeout(patience):
            while not (found := condition()):
                await self._changed.wait()
        return found


async def hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response()


async def proxy_page(request, status=404):
    return web.Response(status=status, text="<html>Nothing here</html>", content_type="text/html")


async def wait_for(event):
    await event.wait()
