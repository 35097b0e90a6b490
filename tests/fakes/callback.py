"""A help desk that takes pushed replies."""

import json

from aiohttp import web

from tests.fakes.server import Server


class Callback(Server):
    def __init__(self):
        super().__init__()
        self.status = 200
        self.requests = 0
        self.replies = []
        self.trouble = None
        """An async function of the request that may wait, or answer in the desk's place."""

    async def handle(self, request):
        body = await request.read()
        self.requests += 1
        self.notify()
        if self.trouble and (response := await self.trouble(request)) is not None:
            return response
        if self.status == 200 and request.method == "POST":
            self.replies.append(json.loads(body))
            self.notify()
        return web.Response(status=self.status)
