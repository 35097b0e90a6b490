"""The Graph API client, and what each of its errors means for the work in hand."""

from typing import Any

import httpx2

from midrun.common.proxies import proxy_exceptions
from midrun.common.redaction import redacted
from midrun.common.setting_types import revealed
from midrun.common.trouble import Outage, outage_for_status
from midrun.intake.channel import Refused, Unanswered, Uncertain
from midrun.intake.channels.whatsapp.settings import WhatsAppSettings
from midrun.intake.payloads import MALFORMED

VERSION = "v26.0"
SEND_SECONDS = 15
BAD_TOKEN = 190

_PAUSES = {130429: 1, 131056: 6, 4: 60, 80007: 60}
"""Seconds, for each rate limit: the number's, the recipient's, the app's and the account's."""
_PASSING = {1, 2, 131000, 131016, 131057, 133004}
_NEEDS_PERSON = {0, 3, 10, *range(200, 300), 368, 131005, 131031, 131042, 131045, 131048, 133010}
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class NotPassedOn(Outage):
    """What answers at `api_url` does not know the path."""


class Graph:
    def __init__(self, settings: WhatsAppSettings) -> None:
        self.number = settings.phone_number_id
        self._token = revealed(settings.token) or ""
        # httpx under its new name. The old pool's work grows with the square of the requests in progress.
        self._client = httpx2.AsyncClient(
            base_url=f"{settings.api_url.rstrip('/')}/{VERSION}",
            headers={"Authorization": f"Bearer {self._token}".strip()},
            timeout=SEND_SECONDS,
            limits=httpx2.Limits(max_connections=100, max_keepalive_connections=100),
            mounts=proxy_exceptions(settings.api_url),
        )

    async def ask(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        """Raises Outage, or Refused if the fault is this request's."""
        try:
            response = await self._client.request(method, path, **request)
        except httpx2.HTTPError as error:
            kind = Outage if isinstance(error, _NEVER_LEFT) else Unanswered
            raise kind(f"WhatsApp did not answer ({type(error).__name__})") from None
        try:
            body = dict(response.json())
            if response.is_success and "error" not in body:
                return body
            failure = self._failure(body["error"], response)
        except MALFORMED:  # The Graph API always answers in JSON, so this is a proxy.
            cause = f"WhatsApp cannot be reached: something else answers HTTP {response.status_code} in its place"
            failure = outage_for_status(response.status_code, cause, response.headers.get("Retry-After"))
            failure = NotPassedOn(cause) if response.status_code in (404, 405) else failure
        raise failure

    async def post(self, message: dict[str, Any]) -> dict[str, Any]:
        return await self.ask("POST", f"{self.number}/messages", json={"messaging_product": "whatsapp", **message})

    async def send(self, message: dict[str, Any]) -> str:
        """Returns the message's id. Raises Outage, Refused or Uncertain."""
        try:
            return str((await self.post(message))["messages"][0]["id"])
        except Unanswered as error:
            raise Uncertain(str(error)) from None
        except MALFORMED:
            raise Uncertain("WhatsApp gave the message no id") from None

    async def close(self) -> None:
        await self._client.aclose()

    def _failure(self, error: dict[str, Any], response: httpx2.Response) -> Exception:
        code, cause = error["code"], redacted(explained(error), [self._token])
        if code == BAD_TOKEN:
            return Outage(
                "WhatsApp does not take the token, which may have expired; check whatsapp.token", needs_person=True
            )
        if code in _PAUSES:
            return Outage(f"WhatsApp limits the rate: {cause}", _PAUSES[code], is_rate_limit=True)
        if code in _NEEDS_PERSON:
            return Outage(f"WhatsApp needs attention: {cause}", needs_person=True)
        if code in _PASSING or response.status_code in (401, 429) or response.is_server_error:
            return outage_for_status(
                response.status_code, f"WhatsApp failed: {cause}", response.headers.get("Retry-After")
            )
        return Refused(cause)


def explained(error: dict[str, Any]) -> str:
    """An error of a response, a status or a message."""
    words = (error.get("error_data") or {}).get("details") or error.get("message") or error.get("title") or "no cause"
    return f"{str(words)[:300]} (error {error.get('code')})"
