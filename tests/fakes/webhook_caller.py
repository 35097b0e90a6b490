"""What a fake that calls midrun's webhook needs: a client, tasks that end with it, and retries."""

import asyncio
from contextlib import suppress

import aiohttp

from tests.fakes.server import Server


class WebhookCaller(Server):
    def __init__(self):
        super().__init__()
        self.webhook = None
        """Its URL, or a function that picks one."""
        self.trouble = None
        """An async function of the raw request that can answer in the service's place, as a proxy does."""
        self.before, self.after = {}, {}
        """By kind of request: async hooks, which may wait or raise Refusal."""
        self.rate_limited = 0
        self._tasks = set()

    async def __aenter__(self):
        self._client = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(20), connector=aiohttp.TCPConnector(limit=0))
        return await super().__aenter__()

    async def __aexit__(self, *error):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._client.close()
        await super().__aexit__(*error)

    def later(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def call_webhook(self, body, headers):
        """Returns the status, or 0 if nobody answered."""
        url = self.webhook() if callable(self.webhook) else self.webhook
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._client.post(url, data=body, headers=headers) as response:
                self.last_answer = await response.text()
                return response.status
        return 0

    async def hook(self, hooks, kind, value):
        if kind in hooks:
            await hooks[kind](value)


async def until_taken(post, pause=0.3):
    while await post() != 200:
        await asyncio.sleep(pause)


def units(text):
    return len(text.encode("utf-16-le")) // 2
