"""A client for an OpenAI-compatible server that sends only the key it is given."""

import os
from collections.abc import Awaitable
from typing import Any

import httpx2
import openai

from midrun.common.proxies import proxy_exceptions
from midrun.common.trouble import Outage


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


async def response_to(request: Awaitable[httpx2.Response], server: str, timeout: float) -> httpx2.Response:
    """Whatever its status. Raises Outage, naming the `server`, if there is none."""
    try:
        return await request
    except openai.APIStatusError as error:
        return error.response
    except openai.APITimeoutError:
        raise Outage(f"{server} did not answer within {timeout:g} s") from None
    except openai.APIConnectionError:
        raise Outage(f"cannot reach {server}") from None
