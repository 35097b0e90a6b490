"""The channels that the settings switch on."""

from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import httpx

from intake import callback
from intake.delivery import deliver
from intake.pipeline import Pipeline
from intake.telegram.bot import BotOptions, SetupError
from intake.telegram.channel import TelegramChannel
from memory import outbox
from midrun.errors import UserError
from midrun.server import webhook
from midrun.server.site import Site
from midrun.settings import Settings, TelegramSettings, revealed
from midrun.terminal import say


def open_bots(settings: Settings, pipeline: Pipeline, stack: AsyncExitStack) -> dict[str, TelegramChannel]:
    bots = {}
    for agent, bot in settings.bots.items():
        # The default agent's bot also raises the alerts of agents that have no bot.
        without_bot = settings.agents.keys() - settings.bots.keys() if agent == settings.default_agent else set()
        bots[agent] = TelegramChannel(pipeline, agent, bot_options(agent, bot), {agent, *without_bot})
        stack.push_async_callback(bots[agent].close)
    return bots


def bot_options(agent: str, bot: TelegramSettings) -> BotOptions:
    return BotOptions(
        revealed(bot.token) or "",
        bot.api_url,
        frozenset(bot.allow),
        bot.public_url and bot.public_url.rstrip("/") + webhook.PATH.format(agent=agent),
        revealed(bot.webhook_secret),
        bot.alert_chat,
        bot.remind_minutes * 60,
    )


def work(site: Site, stack: AsyncExitStack) -> Iterator[Coroutine[Any, Any, None]]:
    """What has to keep running for messages to come in and replies to go out."""
    for agent, bot in site.bots.items():
        yield _run_bot(agent, bot)
    http = site.settings.http
    if http.callback_url:
        client = httpx.AsyncClient()
        stack.push_async_callback(client.aclose)
        for agent in site.settings.agents:
            outlet = callback.CallbackOutlet(
                client, http.callback_url, revealed(http.callback_secret) or site.token, agent
            )
            route = outbox.route(agent, "live", callback.CHANNEL)
            yield site.db.lead(route, partial(deliver, site.db, route, outlet))


async def _run_bot(agent: str, bot: TelegramChannel) -> None:
    def report(name: str) -> None:
        way = "webhook" if bot.options.webhook_url else "long polling"
        say(f"Telegram: @{name} answers for agent {agent}, by {way}.")
        if not bot.options.allow:
            say("Nobody is in telegram.allow yet. Write to the bot: it tells you your id.")

    try:
        await bot.run(report)
    except SetupError as error:
        raise UserError(str(error)) from None
