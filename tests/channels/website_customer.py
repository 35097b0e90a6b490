"""A visitor of a site, who calls the chat's routes as its script does."""

import asyncio
import secrets

import httpx

from midrun.intake.channels.website.visitors import visitor_of
from tests.channels.received import Received

SITE = "https://shop.example"


def plain(pieces):
    return "".join(each if isinstance(each, str) else plain(each["text"]) for each in pieces)


class Visitor:
    def __init__(self, server, token=None, **headers):
        self.server = server
        self.token = token or secrets.token_hex(32)
        self.headers = {"Origin": SITE, "Sec-Fetch-Site": "cross-site", "Authorization": f"Bearer {self.token}"}
        self.headers |= {name.replace("_", "-"): value for name, value in headers.items()}

    async def call(self, method, path, headers=(), **request):
        return await self.server.http.request(method, path, headers=self.headers | dict(headers), **request)

    async def post(self, text="", files=(), **fields):
        data = {"id": secrets.token_hex(8), "text": text, **fields}
        return await self.call("POST", "/chat/messages", data=data, files=[("file", each) for each in files])

    async def page(self, condition=bool, **params):
        """The newest page, once it meets the condition."""
        seen = ""
        async with asyncio.timeout(60):
            while True:
                response = await self.call("GET", "/chat/messages", {"Midrun-Seen": seen}, params=params)
                if response.raise_for_status().status_code != httpx.codes.NO_CONTENT:
                    if condition(page := response.json()):
                        return page
                    seen = page["version"]

    async def replies(self, condition=bool):
        return replies_in(await self.page(lambda page: condition(replies_in(page))))

    async def file(self, key):
        return await self.call("GET", "/chat/file", params={"key": key})


def replies_in(page):
    return [entry for entry in page["entries"] if "number" in entry]


class WebsiteVisitor:
    """For the contract suite."""

    channel, can_be_down = "website", False
    token = "5e" * 32
    session = visitor_of(token, None, "en").chat

    def __init__(self, *fakes):
        self.settings = {"website": {"origins": [SITE]}}

    async def write(self, text, file=None, quoting=None):
        self._last = {"id": secrets.token_hex(8), "text": text, "files": [file] if file else []}
        self._last |= {"reply_to": quoting.raw["number"]} if quoting else {}
        await self.deliver_again()

    async def deliver_again(self):
        assert (await self._visitor.post(**self._last)).status_code == 204

    async def press(self, received, label):
        response = await self._visitor.post(pressed=received.raw["id"], choice=received.buttons.index(label))
        assert response.status_code == 204

    async def received(self, condition):
        found = []
        while not condition(found):
            found += [await self._read(reply) for reply in await self._after(len(found))]
        return found

    async def _after(self, count):
        return (await self._visitor.replies(lambda replies: len(replies) > count))[count:]

    async def _read(self, reply):
        files = [(await self._visitor.file(file["key"])).content for file in reply["files"]]
        return Received(reply, plain(reply["text"]), files, reply["buttons"])

    @property
    def _visitor(self):
        return Visitor(self.server, self.token)
