"""The webhook. It answers 200 only once the update is stored, and Telegram retries anything else."""

import json
from collections.abc import Mapping

from fastapi import APIRouter, HTTPException, Request, Response

from midrun.intake.channel import Accept
from midrun.intake.channels.telegram.channel import WEBHOOK_PATH, TelegramChannel
from midrun.intake.web import read_json, same_secret


def webhook_router(bots: Mapping[str, TelegramChannel], accept: Accept) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post(WEBHOOK_PATH)
    async def receive_update(request: Request, agent: str) -> Response:
        bot = bots.get(agent)
        given = request.headers.get("x-telegram-bot-api-secret-token", "")
        if not (bot and bot.settings.public_url and same_secret(given, bot.settings.secret_token)):
            raise HTTPException(403, "The webhook's secret is wrong.")
        try:
            update = json.loads(await read_json(request))
        except (ValueError, RecursionError):
            raise HTTPException(400, "The body is not JSON.") from None
        await bot.take_updates([update], accept)
        return Response()

    return router
