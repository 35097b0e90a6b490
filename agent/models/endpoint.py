"""An OpenAI-compatible server: timeouts, a cap on concurrent calls, and errors by kind."""

import asyncio
import json
import re
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2

from midrun.agent.models.base import Blind, GarbledCall, ModelError, Overflow, Rejected
from midrun.agent.text import cut
from midrun.common.openai_client import open_client, response_to
from midrun.common.redaction import redacted
from midrun.common.trouble import Outage, outage_for_status
from midrun.common.work_clock import queued, refund

LONGEST_WAIT = 60
"""Seconds. A longer `Retry-After` is not worth the risk of missing an early recovery."""

_OVERFLOW = re.compile(r"context[_ ](length|size|window)|too many tokens|(prompt|input) is too long", re.I)
_BLIND = re.compile(
    r"image input is not supported|not a multimodal|not support (image|vision|multimodal)"
    r"|image_url is only supported|unknown variant .image_url|support image input",
    re.I,
)


class ParameterRefused(Rejected):
    """It names a parameter of the request."""


@dataclass(frozen=True)
class EndpointOptions:
    name: str
    base_url: str
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120
    max_concurrent: int = 256
    extra: dict[str, Any] = field(default_factory=dict)


class Endpoint:
    def __init__(self, options: EndpointOptions) -> None:
        self.options = options
        self._slots = asyncio.Semaphore(options.max_concurrent)
        self._client = open_client(options.base_url, options.api_key, options.timeout)

    async def close(self) -> None:
        await self._client.close()

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """Raises Outage or ModelError."""
        content = json.dumps({"model": self.options.name, **body, **self.options.extra}).encode()
        host = urlsplit(self.options.base_url).netloc.rpartition("@")[2]
        async with queued(self._slots):
            began_at = time.monotonic()
            try:
                return self._body_of(await self._send(path, content, host))
            except Outage:
                refund(time.monotonic() - began_at)
                raise

    async def _send(self, path: str, content: bytes, host: str) -> httpx2.Response:
        request = self._client.post(path, content=content, cast_to=httpx2.Response)
        return await response_to(request, f"the model at {host}", self.options.timeout)

    def _body_of(self, response: httpx2.Response) -> dict[str, Any]:
        try:
            body = response.json()
        except ValueError:
            body = None
        body = body[0] if isinstance(body, list) and body else body
        status, wait = response.status_code, response.headers.get("retry-after")
        if not isinstance(body, dict):  # A proxy's page, more likely than the server's own answer.
            if status in (400, 403, 413, 422):
                raise self._failure(status, response.text, wait)
            raise outage_for_status(status, f"the model's server answered HTTP {status}, and not in JSON", wait)
        if not response.is_success:
            raise self._failure(status, body.get("error", body), wait)
        if error := _error_in_success(body):  # Gateways put the real status into it.
            code = error.get("code") if isinstance(error, dict) else None
            raise self._failure(code if isinstance(code, int) and code >= 400 else 502, error, wait)
        return body

    def _failure(self, status: int, error: Any, wait: str | None) -> Outage | ModelError:
        fields = error if isinstance(error, dict) else {"message": error}
        if status == 401:  # Its text can quote the key.
            return Outage("the model's server refused the API key (HTTP 401); check model.api_key", needs_person=True)
        cause = f"the model's server answered HTTP {status}"
        detail = cut(redacted(str(fields.get("message") or error), filter(None, [self.options.api_key])), 500)
        everything = f"{fields.get('type')} {fields.get('code')} {detail}"
        if "tool_use_failed" in everything:
            return GarbledCall(cause)
        if _BLIND.search(everything):
            return Blind(cause, detail)
        if status == 413 or (status != 429 and _OVERFLOW.search(everything)):
            return Overflow(cause, detail)
        if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in everything:
            outage = outage_for_status(status, cause + ": its rate limit is reached" * (status == 429), wait)
            outage.retry_after = outage.retry_after and min(outage.retry_after, LONGEST_WAIT)
            return outage
        if (param := fields.get("param")) and not str(param).startswith(("messages", "input", "prompt")):
            return ParameterRefused(cause, f"{param}: {detail}")
        return Rejected(cause, detail)


def _error_in_success(body: dict[str, Any]) -> Any:
    if body.get("error") or "output" in body:
        return body.get("error") or (body.get("status") == "failed" and "the response failed")
    choices = body.get("choices")
    if not (choices and isinstance(choices, list) and isinstance(choices[0], dict)):
        return "the response has no choices"
    return choices[0].get("error") or (choices[0].get("finish_reason") == "error" and "the response broke off")
