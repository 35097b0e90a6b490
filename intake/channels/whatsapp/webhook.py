"""The webhook. It answers 200 only once the updates are stored, and Meta retries anything else for days."""

import hashlib
import hmac
from collections.abc import Mapping

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse

from midrun.common.setting_types import revealed
from midrun.intake.channel import Accept
from midrun.intake.channels.whatsapp.channel import WEBHOOK_PATH, WhatsAppChannel
from midrun.intake.payloads import parse_object
from midrun.intake.web import read_json, same_secret

BODY_BYTES = 4_000_000
"""Meta sends 3 MB at most."""


def webhook_router(numbers: Mapping[str, WhatsAppChannel], accept: Accept) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get(WEBHOOK_PATH)
    async def confirm_subscription(request: Request, agent: str) -> Response:
        query = request.query_params
        expected = agent in numbers and revealed(numbers[agent].settings.verify_token)
        if not (
            expected
            and query.get("hub.mode") == "subscribe"
            and same_secret(query.get("hub.verify_token", ""), expected)
        ):
            raise HTTPException(403, "The verify token is wrong.")
        return PlainTextResponse(query.get("hub.challenge", ""))

    @router.post(WEBHOOK_PATH)
    async def receive_updates(request: Request, agent: str) -> Response:
        secret = agent in numbers and revealed(numbers[agent].settings.app_secret)
        raw = await read_json(request, BODY_BYTES)
        if not (secret and same_secret(request.headers.get("x-hub-signature-256", ""), _signature(secret, raw))):
            raise HTTPException(403, "The signature is wrong. Check whatsapp.app_secret.")
        try:
            body = parse_object(raw)
        except ValueError:
            raise HTTPException(400, "The body is not a JSON object.") from None
        for number in numbers.values():  # An app has one webhook for all its numbers.
            if revealed(number.settings.app_secret) == secret:
                await number.take(body, accept)
        return Response()

    return router


def _signature(secret: str, body: bytes) -> str:
    return f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"
