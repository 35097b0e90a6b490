"""The Events API, and presses of buttons. It answers 200 only once they are stored."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from slack_sdk.signature import SignatureVerifier

from midrun.common.setting_types import revealed
from midrun.intake.channel import Accept
from midrun.intake.channels.slack.channel import WEBHOOK_PATH, SlackChannel
from midrun.intake.payloads import parse_object
from midrun.intake.web import read_json


def webhook_router(apps: Mapping[str, SlackChannel], accept: Accept) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post(WEBHOOK_PATH)
    async def receive_event(request: Request, agent: str) -> Response:
        secret = agent in apps and revealed(apps[agent].settings.signing_secret)
        raw = await read_json(request)
        if not (secret and _is_signed(request, raw, secret)):
            raise HTTPException(403, "The signature is wrong or too old. Check slack.signing_secret, and the clock.")
        is_form = "form" in request.headers.get("content-type", "")
        try:
            # A form without a payload is Slack's check of the certificate.
            payload = parse_object(parse_qs(raw.decode()).get("payload", ["{}"])[0] if is_form else raw)
        except ValueError:
            raise HTTPException(400, "The body is not a JSON object.") from None
        if payload.get("type") == "url_verification":
            return JSONResponse({"challenge": payload.get("challenge")})
        await apps[agent].take(payload, accept)
        return Response()

    return router


def _is_signed(request: Request, body: bytes, secret: str) -> bool:
    with suppress(ValueError, TypeError, OverflowError):  # The library expects headers that are well formed.
        return SignatureVerifier(secret).is_valid_request(body, dict(request.headers))
    return False
