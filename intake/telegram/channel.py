"""One bot: updates in by long polling or a webhook, replies out, and a typing indicator between."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from telegram import User
from telegram.error import BadRequest, Conflict, InvalidToken, RetryAfter, TelegramError

from intake.delivery import deliver
from intake.pipeline import Pipeline
from intake.tasks import KeyedTasks, keep_running, run_together
from intake.telegram.alerts import Alerts
from intake.telegram.bot import UPDATE_KINDS, BotOptions, SetupError, cause_of, chat_and_topic, open_bot
from intake.telegram.downloads import Downloads
from intake.telegram.outlet import TelegramOutlet, retry_seconds
from intake.telegram.receiver import Receiver
from intake.telegram.updates import CHANNEL
from memory import outbox, sessions

T = TypeVar("T")

POLL_SECONDS = 25
LONGEST_PAUSE = 15
TYPING_AFTER, TYPING_EVERY = 0.3, 4.5

log = logging.getLogger("midrun.telegram")


class TelegramChannel:
    def __init__(self, pipeline: Pipeline, agent: str, options: BotOptions, alerts_about: set[str]) -> None:
        self.options = options
        self._pipeline = pipeline
        self._db = pipeline.store.db
        self._agent = agent
        self._alerts_about = alerts_about
        self._route = outbox.route(agent, "live", CHANNEL)
        self._bot = open_bot(options)
        self._me: asyncio.Future[User] = asyncio.get_running_loop().create_future()
        self._typing = KeyedTasks(self._show_typing)
        self._receiver = Receiver(pipeline, agent, self._bot, options.allow, lambda *where: self._typing.start(where))
        pipeline.normalizer.fetchers[self._route] = Downloads(self._bot, pipeline).fetch

    async def run(self, on_connected: Callable[[str], None]) -> None:
        """Raises SetupError. Any other trouble with Telegram is ridden out."""
        try:
            self._me.set_result(me := await self._persistently(self._bot.get_me))
            on_connected(me.username or me.full_name)
            # Polling must be one process's work. So is sending, which makes the rate limits hold for all.
            await self._db.lead(f"telegram:{me.id}", self._lead)
        finally:
            await self._typing.close()

    async def close(self) -> None:
        await self._bot.request.shutdown()

    async def receive(self, updates: list[Any]) -> None:
        """Returns once the updates are safely stored."""
        await self._receiver.receive(updates, await asyncio.shield(self._me))

    async def _lead(self) -> None:
        options = self.options
        work = [deliver(self._db, self._route, TelegramOutlet(self._bot, self._pipeline.store, self._agent))]
        work.append(self._set_webhook(options.webhook_url) if options.webhook_url else keep_running(self._poll))
        if options.alert_chat:
            notices, about = self._pipeline.notices, self._alerts_about
            alerts = Alerts(self._db, notices, self._agent, options.alert_chat, options.remind_after, about)
            work.append(keep_running(alerts.run))
        await run_together(*work)

    async def _set_webhook(self, url: str) -> None:
        secret = self.options.secret
        await self._persistently(lambda: self._bot.set_webhook(url, allowed_updates=UPDATE_KINDS, secret_token=secret))

    async def _poll(self) -> None:
        await self._persistently(self._bot.delete_webhook)  # The backlog is kept.
        request: dict[str, Any] = {"timeout": POLL_SECONDS, "allowed_updates": UPDATE_KINDS}
        while True:
            updates = await self._persistently(
                lambda: self._bot.do_api_request("getUpdates", request, read_timeout=POLL_SECONDS + 10)
            )
            await self.receive(updates)
            # The next poll confirms this batch. Ids can start again lower, so no older offset is kept.
            request.pop("offset", None)
            if updates:
                request["offset"] = updates[-1]["update_id"] + 1

    async def _persistently(self, call: Callable[[], Awaitable[T]]) -> T:
        pause = 0.25
        while True:
            try:
                return await call()
            except InvalidToken:
                raise SetupError("Telegram does not know this bot token; check telegram.token") from None
            except BadRequest as error:
                raise SetupError(f"Telegram refused the set-up: {cause_of(error, self._bot)}") from None
            except TelegramError as error:
                cause = (
                    "another program is using this bot" if isinstance(error, Conflict) else cause_of(error, self._bot)
                )
                log.warning("Telegram is unavailable", extra={"agent": self._agent, "cause": cause})
                pause = min(pause * 2, LONGEST_PAUSE)
                await asyncio.sleep(retry_seconds(error) if isinstance(error, RetryAfter) else pause)

    async def _show_typing(self, where: tuple[int, str]) -> None:
        session_id, (chat_id, topic) = where[0], chat_and_topic(where[1])
        await asyncio.sleep(TYPING_AFTER)  # A quick answer needs none.
        while await self._db.read(sessions.is_busy, session_id):
            with suppress(TelegramError):
                await self._bot.send_chat_action(chat_id, "typing", message_thread_id=topic)
            await asyncio.sleep(TYPING_EVERY)
