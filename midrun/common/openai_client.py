"""A client for an OpenAI-compatible server that sends only the key it is given."""

import os
from typing import Any

import httpx2
import openai

from midrun.common.proxies import proxy_exceptions


def open_client(base_url: str, api_key: str | None, timeout: float) -> openai.AsyncOpenAI:
    key = api_key or "none"
    # The SDK fills headers in from OPENAI_* variables, which were not meant for this server.
    ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    headers: dict[str, Any] = dict.fromkeys([*ambient, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
    return openai.AsyncOpenAI(
        base_url=base_url,
        api_key=key,
        default_headers=headers | {"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
        timeout=httpx2.Timeout(timeout, connect=10),
        http_client=openai.DefaultAsyncHttpxClient(mounts=proxy_exceptions(base_url)),
        max_retries=0,
    )
