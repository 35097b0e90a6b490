"""A channel's file servers. Their addresses come in its payloads, so each is checked before the token goes there."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import httpx

from midrun.common.proxies import proxy_exceptions
from midrun.common.trouble import Outage, outage_for_status
from midrun.common.work_clock import queued
from midrun.media.errors import MediaError
from midrun.media.size_limits import MAX_FILE_BYTES
from midrun.memory.file_store import CHUNK_BYTES, Files

AT_ONCE = 16
SILENT_SECONDS = 60


class FileGone(MediaError):
    def __init__(self, title: str) -> None:
        super().__init__(f"{title} no longer has the file")


class FileHosts:
    def __init__(self, title: str, api_url: str, domains: Collection[str], token: str) -> None:
        """Its own hosts are that of `api_url`, and those in `domains` over HTTPS."""
        self._title = title
        self._api = httpx.URL(api_url)
        self._endings = tuple(f".{domain}" for domain in domains)
        self._token = token
        self._at_once = asyncio.Semaphore(AT_ONCE)
        self._client = httpx.AsyncClient(timeout=SILENT_SECONDS, mounts=proxy_exceptions(api_url))

    def is_own(self, address: str) -> bool:
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL:
            return False
        if (url.scheme, url.netloc) == (self._api.scheme, self._api.netloc):
            return True
        return url.scheme == "https" and url.port is None and f".{url.host}".endswith(self._endings)

    async def download(self, url: str, files: Files, *, may_be_page: bool) -> str:
        """Store the file and return its name. Raises Outage or MediaError."""
        headers = {"Authorization": f"Bearer {self._token}"}
        # On a redirect to another host, the client leaves the token out.
        async with self._request("GET", url, headers) as response:
            is_page = response.headers.get("content-type", "").startswith("text/html")
            if response.status_code in (404, 410):
                raise FileGone(self._title)
            self._require_success(response)
            if is_page and not may_be_page:
                cause = f"{self._title} gave a web page in place of a file; check that its token may read files"
                raise Outage(cause, needs_person=True)
            return await files.add(response.aiter_bytes(CHUNK_BYTES), MAX_FILE_BYTES)

    async def upload(self, url: str, chunks: AsyncIterator[bytes], size: int) -> None:
        """To an address that is its own permission. Raises Outage or MediaError."""
        async with self._request("POST", url, {"Content-Length": str(size)}, chunks) as response:
            self._require_success(response)

    async def close(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, headers: dict[str, str], content: AsyncIterator[bytes] | None = None
    ) -> AsyncIterator[httpx.Response]:
        if not self.is_own(url):
            raise MediaError(f"the file is kept outside {self._title}")
        request = self._client.stream(method, url, headers=headers, content=content, follow_redirects=not content)
        try:
            async with queued(self._at_once), request as response:
                yield response
        except httpx.HTTPError as error:
            raise Outage(f"{self._title}'s file server did not answer ({type(error).__name__})") from None

    def _require_success(self, response: httpx.Response) -> None:
        if not response.is_success:
            cause = f"{self._title}'s file server answered HTTP {response.status_code}"
            raise outage_for_status(response.status_code, cause, response.headers.get("Retry-After"))
