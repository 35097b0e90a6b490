"""An OpenAI-compatible server: timeouts, bounded retries, a cap on concurrent calls, and errors by kind."""

import asyncio
import json
import re
import uuid
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from midrun.agent.models.base import Blind, ImagesRejected, ModelError, Overflow, Rejected
from midrun.agent.text import cut
from midrun.common.openai_client import open_client
from midrun.common.retry import retry, retry_after
from midrun.memory.values import ToolCall

_OVERFLOW = re.compile(r"context[_ ](length|size|window)|too many tokens|(prompt|input) is too long", re.I)
_BLIND = re.compile(
    r"image input is not supported|not a multimodal|not support (image|vision|multimodal)"
    r"|image_url is only supported|unknown variant .image_url|support image input",
    re.I,
)


class Unavailable(ModelError):
    """Worth another try."""

    retry_after: float | None = None


class ParameterRefused(ModelError):
    """The settings are at fault, and not the conversation."""


@dataclass(frozen=True)
class EndpointOptions:
    name: str
    base_url: str
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120
    retries: int = 5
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
        content = json.dumps({"model": self.options.name, **body, **self.options.extra}).encode()
        return await retry(partial(self._post_once, path, content), Unavailable, retries=self.options.retries)

    async def _post_once(self, path: str, content: bytes) -> dict[str, Any]:
        host = urlsplit(self.options.base_url).netloc.rpartition("@")[2]
        try:
            async with self._slots:
                response = await self._client.post(path, content=content, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            response = error.response
        except openai.APITimeoutError:
            raise Unavailable(f"the model at {host} did not answer within {self.options.timeout:g} s") from None
        except openai.APIConnectionError:
            raise Unavailable(f"cannot reach the model at {host}") from None
        try:
            body = response.json()
        except ValueError:
            body = {"error": response.text or "an empty body"}
        body = body[0] if isinstance(body, list) and body else body
        if response.is_success and isinstance(body, dict) and not body.get("error"):
            return body
        failure = self._failure(response.status_code, body.get("error", body) if isinstance(body, dict) else body)
        if isinstance(failure, Unavailable):
            failure.retry_after = retry_after(response.headers.get("retry-after"))
        raise failure

    def _failure(self, status: int, error: Any) -> ModelError:
        fields = error if isinstance(error, dict) else {"message": error}
        if status < 300:  # Some gateways put the real status into the body of a 200.
            status = fields["code"] if isinstance(fields.get("code"), int) else 502
        if status in (401, 403):  # Its text can quote the key.
            return ModelError(f"the model's server refused the API key (HTTP {status}); check model.api_key")
        cause = f"the model's server answered HTTP {status}"
        detail = str(fields.get("message") or error)
        detail = cut(detail.replace(self.options.api_key, "[key]") if self.options.api_key else detail, 500)
        everything = f"{fields.get('type')} {fields.get('code')} {detail}"
        if _BLIND.search(everything):
            return Blind(cause, detail)
        if status == 413 or (status != 429 and _OVERFLOW.search(everything)):
            return Overflow(cause, detail)
        if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in everything:
            return Unavailable(cause, detail)
        if status not in (400, 422):
            return ModelError(cause, detail)
        if (param := fields.get("param")) and not str(param).startswith(("messages", "input", "prompt")):
            return ParameterRefused(cause, f"{param}: {detail}")
        return ImagesRejected(cause, detail) if "image" in everything.lower() else Rejected(cause, detail)


def tool_call(call_id: Any, name: Any, arguments: Any, earlier: list[ToolCall], vendor: dict[str, Any]) -> ToolCall:
    """Servers leave ids out or repeat them, and some send arguments as an object."""
    if not call_id or any(call.id == call_id for call in earlier):
        call_id = uuid.uuid4().hex[:9]  # Mistral takes nine letters or digits and nothing else.
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return ToolCall(str(call_id), str(name or "unnamed"), cut(written, 1_000_000), vendor)


def wire_arguments(call: ToolCall) -> str:
    """Servers that parse the history would refuse every later request over one call's invalid JSON."""
    return call.arguments if call.parsed_arguments else "{}"
