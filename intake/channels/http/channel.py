"""Pushes replies to the callback, signed so that the receiver can trust them."""

import hashlib
import hmac
import json
import time
from collections.abc import Sequence
from functools import partial
from math import inf

import httpx

from midrun.common.finding import Finding
from midrun.common.proxies import proxy_exceptions
from midrun.common.setting_types import revealed
from midrun.common.trouble import Outage, outage_for_status
from midrun.intake.channel import Capabilities, Channel, Outgoing, Part, Refused
from midrun.intake.channels.http.settings import HttpSettings
from midrun.intake.web import reply_record
from midrun.memory.outbox import Reply

SEND_SECONDS = 15
REFUSALS = (400, 410, 413, 422)
"""Statuses that are about one reply. Any other can come from a proxy, or a receiver that is being deployed."""


class HttpChannel(Channel):
    def __init__(self, name: str, agent: str, settings: HttpSettings) -> None:
        super().__init__(name, agent)
        self.settings = settings
        url = settings.callback_url
        self.capabilities = Capabilities(pushes=bool(url), buttons=inf)
        self._client = httpx.AsyncClient(timeout=SEND_SECONDS, mounts=proxy_exceptions(url)) if url else None

    def parts(self, outgoing: Outgoing) -> Sequence[Part]:
        return [partial(self._post, outgoing.reply)]

    async def check(self) -> list[Finding]:
        if not self.capabilities.pushes:
            return [Finding("ok", "HTTP API", f"clients poll for the replies of agent {self.agent}")]
        try:
            await self._request("HEAD")
        except Outage as error:
            return [Finding("FAIL", "HTTP API", str(error), "Check http.callback_url, and that its server runs.")]
        return [Finding("ok", "HTTP API", f"the callback for agent {self.agent} can be reached")]

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _post(self, reply: Reply) -> None:
        body = json.dumps({"agent": self.agent, "session": reply.address, **reply_record(reply)}).encode()
        moment, secret = str(int(time.time())), revealed(self.settings.callback_secret or self.settings.token) or ""
        signature = hmac.new(secret.encode(), f"{moment}.".encode() + body, hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/json",
            "Midrun-Timestamp": moment,
            "Midrun-Signature": f"sha256={signature}",
        }
        response = await self._request("POST", body, headers)
        cause = f"the callback answered HTTP {response.status_code}"
        if response.status_code in REFUSALS:
            raise Refused(cause)
        if not response.is_success:
            raise outage_for_status(response.status_code, cause, response.headers.get("Retry-After"))

    async def _request(self, method: str, body: bytes = b"", headers: dict[str, str] | None = None) -> httpx.Response:
        assert self._client and self.settings.callback_url
        try:
            return await self._client.request(method, self.settings.callback_url, content=body, headers=headers)
        except httpx.HTTPError as error:
            # Even if it did arrive, trying again is safe: the receiver knows a repeat by its id.
            raise Outage(f"the callback did not answer ({type(error).__name__})") from None
