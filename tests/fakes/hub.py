"""Hugging Face's hub, as far as a download needs it: one repository's listing, and its files with ranges."""

import asyncio
import hashlib

from aiohttp import web

from tests.fakes.server import Server

COMMIT = "a" * 40


class FakeHub(Server):
    def __init__(self, repository, folder):
        super().__init__()
        self.requested = []
        """The name and the first byte of each transfer."""
        self.stalls_at = None
        """Transfers stop after this many bytes, and stay open."""
        self._repository = repository
        self._files = {path.name: path.read_bytes() for path in folder.iterdir()}

    async def handle(self, request):
        if request.path == f"/api/models/{self._repository}":
            siblings = [{"rfilename": name} for name in self._files]
            return web.json_response({"id": self._repository, "sha": COMMIT, "siblings": siblings})
        name = request.path.removeprefix(f"/{self._repository}/resolve/{COMMIT}/")
        if (data := self._files.get(name)) is None:
            return web.Response(status=404)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()}
        if request.method == "HEAD":
            return web.Response(body=data, headers=headers)
        start = request.http_range.start or 0
        self.requested.append((name, start))
        if start >= len(data):
            return web.Response(status=416)
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        response = web.StreamResponse(status=206 if start else 200, headers=headers)
        response.content_length = len(data) - start
        await response.prepare(request)
        await response.write(data[start : self.stalls_at])
        if self.stalls_at and len(data) > self.stalls_at:
            await asyncio.Event().wait()
        return response
