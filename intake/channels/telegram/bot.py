"""The Bot API client. Its errors can quote the token, so only this module puts one into words."""

from datetime import timedelta
from typing import Any

from telegram import Bot
from telegram.error import Conflict, InvalidToken, RetryAfter, TelegramError
from telegram.request import HTTPXRequest

from midrun.common.retry import Outage
from midrun.common.setting_types import revealed
from midrun.intake.channels.telegram.settings import TelegramSettings

SEND_SECONDS = 15


class QuietBot(Bot):
    """The library warns against raw requests. We need them: one unreadable update would hide its whole batch."""

    @classmethod
    def _warn(cls, *arguments: Any, **options: Any) -> None:
        pass


def open_bot(settings: TelegramSettings) -> Bot:
    root = settings.api_url.rstrip("/")
    request = HTTPXRequest(read_timeout=SEND_SECONDS, write_timeout=SEND_SECONDS, pool_timeout=30)
    return QuietBot(revealed(settings.token) or "", f"{root}/bot", f"{root}/file/bot", request, request)


def cause_of(error: TelegramError, bot: Bot) -> str:
    return error.message.replace(bot.token, "[token]")[:200]


def outage_of(error: TelegramError, bot: Bot) -> Outage:
    if isinstance(error, InvalidToken):
        return Outage("Telegram does not know this bot token; check telegram.token")
    if isinstance(error, Conflict):
        return Outage("another program is using this Telegram bot")
    if isinstance(error, RetryAfter):
        wait = error.retry_after
        return Outage("Telegram limits the rate", wait.total_seconds() if isinstance(wait, timedelta) else wait)
    return Outage(f"Telegram failed: {cause_of(error, bot)}")


def address_of(chat_id: int | str, topic: int | str | None = None) -> str:
    return f"{chat_id}:{topic}" if topic else str(chat_id)


def chat_and_topic(address: str) -> tuple[int, int | None]:
    chat_id, _, topic = address.partition(":")
    return int(chat_id), int(topic) if topic else None
