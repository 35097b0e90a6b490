"""An OpenAI-compatible embeddings service. Its model knows a few synonyms, and takes every other word by itself."""

import asyncio
import re
import zlib

from aiohttp import web

from tests.fakes.server import Server

KEY = "sk-embeddings-key-for-tests"
SYNONYMS = [
    {"return", "returns", "returned", "refund", "возврат", "вернуть"},
    {"delivery", "shipping", "postage", "доставка"},
    {"broken", "smashed", "cracked"},
    {"hours", "open", "shut"},
]


class FakeEmbeddings(Server):
    def __init__(self):
        super().__init__()
        self.texts = []
        """Those that it has embedded."""
        self.requests = 0
        self.width = 256
        self.max_texts, self.max_chars = 2048, 30_000
        self.fault = None
        """A handler to answer instead."""
        self.answering = asyncio.Event()
        self.answering.set()

    @property
    def settings(self):
        return {"model": "fake-embedding", "base_url": f"{self.url}/v1", "api_key": KEY}

    async def handle(self, request):
        self.requests += 1
        self.notify()
        body = await request.json()
        await self.answering.wait()
        if self.fault:
            return await self.fault(request)
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return refusal(401, f"Incorrect API key provided: {request.headers.get('Authorization')}")
        texts = body.get("input")
        if request.path != "/v1/embeddings" or set(body) != {"model", "input"} or not (texts and all(texts)):
            self.violations.append(body)
            return refusal(400, "invalid request")
        if body["model"] != "fake-embedding":
            return refusal(404, f"The model {body['model']} does not exist")
        if len(texts) > self.max_texts or max(map(len, texts)) > self.max_chars or "forbidden" in " ".join(texts):
            return refusal(400, "the input is not acceptable")
        self.texts += texts
        self.notify()
        rows = [{"object": "embedding", "index": at, "embedding": self._vector(text)} for at, text in enumerate(texts)]
        return web.json_response({"object": "list", "model": body["model"], "data": rows[::-1]})

    def _vector(self, text):
        vector = [0.0] * self.width
        for word in re.findall(r"\w+", text.lower()):
            if known := [at for at, words in enumerate(SYNONYMS) if word in words]:
                vector[known[0]] += 10
            else:
                vector[len(SYNONYMS) + zlib.crc32(word.encode()) % (self.width - len(SYNONYMS))] += 1
        return vector


def refusal(status, message):
    return web.json_response({"error": {"message": message, "type": "invalid_request_error"}}, status=status)
