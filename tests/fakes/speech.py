"""An OpenAI-compatible transcription service."""

from aiohttp import web

from tests.fakes.server import Server

HEARD = "Heard by the service."


class FakeSpeech(Server):
    def __init__(self):
        super().__init__()
        self.requests = 0
        self.trouble = None
        """An async function of the request that may wait, or answer in the service's place."""

    async def handle(self, request):
        await request.read()
        self.requests += 1
        self.notify()
        if self.trouble and (response := await self.trouble(request)) is not None:
            return response
        return web.json_response({"text": HEARD})
