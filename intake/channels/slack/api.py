"""The Web API client, and what each of its errors means for the work in hand."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from midrun.common.proxies import proxy_exceptions
from midrun.common.setting_types import revealed
from midrun.common.trouble import Outage, outage_for_status
from midrun.intake.channel import Refused, Unanswered
from midrun.intake.channels.slack.settings import SlackSettings

SEND_SECONDS = 15

_BAD_TOKEN = {
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
}
_NEEDS_PERSON = {"team_access_not_granted", "org_login_required", "messages_tab_disabled", "accesslimited"}
_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"}
_RATE_LIMITS = {"ratelimited", "rate_limited"}


class NoScope(Outage):
    """The app was installed without a right that the request needs."""


class Api:
    def __init__(self, settings: SlackSettings) -> None:
        self.session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(connect=SEND_SECONDS, sock_read=SEND_SECONDS)
        )
        root = settings.api_url.rstrip("/")
        # By itself the library repeats a request whose connection broke, which can post a message twice.
        self._client = AsyncWebClient(
            revealed(settings.bot_token), f"{root}/api/", session=self.session, retry_handlers=[]
        )
        if proxy_exceptions(root) or proxy_bypass(urlsplit(root).netloc):
            self._client.proxy = None
        self.proxy = self._client.proxy
        self._app_token = revealed(settings.app_token)

    async def get(self, method: str, **params: Any) -> AsyncSlackResponse:
        """Raises Outage, or Refused if the fault is this request's."""
        return await self._call(method, http_verb="GET", params=params)

    async def post(self, method: str, **fields: Any) -> AsyncSlackResponse:
        """Raises Outage, or Refused if the fault is this request's."""
        return await self._call(method, json=fields)

    async def pages(self, method: str, key: str, **params: Any) -> AsyncIterator[dict[str, Any]]:
        cursor = None
        while cursor != "":
            page = await self.get(method, limit=500, cursor=cursor, **params)
            for each in page.get(key, list[Any]()):
                yield each
            cursor = (page.get("response_metadata") or {}).get("next_cursor") or ""

    async def socket_url(self) -> str:
        try:
            opened = await self._call("apps.connections.open", "app_token", params={"token": self._app_token})
        except Refused as error:
            raise Outage(f"Slack opens no socket: {error}", needs_person=True) from None
        return str(opened["url"])

    async def close(self) -> None:
        await self.session.close()

    async def _call(self, method: str, setting: str = "bot_token", **request: Any) -> AsyncSlackResponse:
        try:
            return await self._client.api_call(method, **request)
        except SlackApiError as error:
            raise _failure(error.response, setting) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            never_left = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise (Outage if never_left else Unanswered)(f"Slack did not answer ({type(error).__name__})") from None


def _failure(response: Any, setting: str) -> Exception:
    """The library gives the HTTP client's own response where the body was not JSON."""
    is_read = isinstance(response, AsyncSlackResponse)
    status, body = (response.status_code, response.data) if is_read else (response.status, None)
    body = body if isinstance(body, dict) else {}
    error, retry_after = str(body.get("error", ""))[:100], response.headers.get("Retry-After")
    if status == 429 or error in _RATE_LIMITS:
        return outage_for_status(429, "Slack limits the rate", retry_after)
    if error in _BAD_TOKEN:
        return Outage(f"Slack does not take the token ({error}); check slack.{setting}", needs_person=True)
    if error == "missing_scope":
        return NoScope(f"the Slack app lacks a scope: {body.get('needed', error)}", needs_person=True)
    if error in _NEEDS_PERSON:
        return Outage(f"the Slack app needs attention: {error}", needs_person=True)
    if not error:  # Slack itself always names its error.
        return outage_for_status(status, f"Slack cannot be reached: something else answers HTTP {status}", retry_after)
    if error in _PASSING or status >= 500:
        return Outage(f"Slack failed: {error}")
    return Refused(f"Slack answered {error}")
