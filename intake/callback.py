"""Pushes the HTTP channel's replies to a URL, signed so that the receiver can trust them."""

import hashlib
import hmac
import json
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx

from intake.delivery import NotSent, Part, Refused
from memory.outbox import Reply

CHANNEL = "http"


def reply_record(reply: Reply) -> dict[str, Any]:
    """A reply as the HTTP channel gives it, polled or pushed."""
    body = reply.body
    record: dict[str, Any] = {"id": reply.number, "text": body.text}
    if body.kind != "answer":
        record["kind"] = body.kind
    if body.author:
        record["from"] = body.author
    if body.file:
        record["file"] = {"name": body.file.name, "url": f"/v1/files/{body.file.identity}"}
    return record


class CallbackOutlet:
    def __init__(self, client: httpx.AsyncClient, url: str, secret: str, agent: str) -> None:
        self._client = client
        self._url = url
        self._secret = secret
        self._agent = agent

    async def pace(self, address: str) -> None:
        """The receiver sets the pace, by answering 429."""

    def parts(self, reply: Reply) -> Sequence[Part]:
        return [partial(self._post, reply)]

    async def _post(self, reply: Reply) -> None:
        body = json.dumps({"agent": self._agent, "session": reply.address, **reply_record(reply)}).encode()
        moment = str(int(time.time()))
        signature = hmac.new(self._secret.encode(), f"{moment}.".encode() + body, hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/json",
            "Midrun-Timestamp": moment,
            "Midrun-Signature": f"sha256={signature}",
        }
        try:
            response = await self._client.post(self._url, content=body, headers=headers, timeout=15)
        except httpx.HTTPError as error:
            # Even if it did arrive, trying again is safe: the receiver knows a repeat by its id.
            raise NotSent(f"the callback did not answer ({type(error).__name__})") from None
        cause = f"the callback answered HTTP {response.status_code}"
        if response.is_server_error or response.status_code in (408, 429):
            wait = response.headers.get("Retry-After", "")
            raise NotSent(cause, min(int(wait), 3600) if wait.isdecimal() else None)
        if not response.is_success:
            raise Refused(cause)
