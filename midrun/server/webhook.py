"""Telegram's webhook. It answers 200 only once the update is stored, and Telegram retries anything else."""

import json

from fastapi import APIRouter, HTTPException, Request, Response

from midrun.server.access import same_secret
from midrun.server.site import site_of
from midrun.server.uploads import read_json

PATH = "/telegram/{agent}"

router = APIRouter(include_in_schema=False)


@router.post(PATH)
async def receive_update(request: Request, agent: str) -> Response:
    bot = site_of(request).bots.get(agent)
    given = request.headers.get("x-telegram-bot-api-secret-token", "")
    if not (bot and bot.options.webhook_url and same_secret(given, bot.options.secret)):
        raise HTTPException(403, "The webhook's secret is wrong.")
    try:
        update = json.loads(await read_json(request))
    except (ValueError, RecursionError):
        raise HTTPException(400, "The body is not JSON.") from None
    await bot.receive([update])
    return Response()
