"""The Bot API client. Its errors can quote the token, so only this module puts one into words."""

from datetime import timedelta
from typing import Any

from telegram import Bot
from telegram.error import BadRequest, Conflict, InvalidToken, RetryAfter, TelegramError
from telegram.request import HTTPXRequest

from midrun.common.proxies import proxy_exceptions
from midrun.common.redaction import redacted
from midrun.common.setting_types import revealed
from midrun.common.trouble import Outage
from midrun.intake.channels.telegram.settings import TelegramSettings

SEND_SECONDS = 15
DIRECT = "d"
"""Begins the topic of a subscriber's direct messages to a channel."""
BUSINESS = "b"
"""In an address, it begins the connection to a business account, which stands in the topic's place."""

_NOT_JSON = ". Parsing the server response"


class QuietBot(Bot):
    """The library warns against raw requests. We need them: one unreadable update would hide its whole batch."""

    @classmethod
    def _warn(cls, *arguments: Any, **options: Any) -> None:
        pass


def open_bot(settings: TelegramSettings) -> Bot:
    root = settings.api_url.rstrip("/")
    client = {"mounts": proxy_exceptions(root)}
    request = HTTPXRequest(read_timeout=SEND_SECONDS, write_timeout=SEND_SECONDS, pool_timeout=30, httpx_kwargs=client)
    return QuietBot(revealed(settings.token) or "", f"{root}/bot", f"{root}/file/bot", request, request)


def cause_of(error: TelegramError, bot: Bot) -> str:
    return redacted(error.message.partition(_NOT_JSON)[0], [bot.token])[:200]


def is_from_proxy(error: TelegramError) -> bool:
    """Telegram itself always answers in JSON."""
    return _NOT_JSON in error.message or _NOT_JSON in str(error.__cause__)


def outage_of(error: TelegramError, bot: Bot) -> Outage:
    if is_from_proxy(error):
        return Outage("Telegram cannot be reached: something else answers in its place")
    if isinstance(error, InvalidToken):
        return Outage("Telegram does not know this bot token; check telegram.token", needs_person=True)
    if isinstance(error, Conflict):
        return Outage("another program is using this Telegram bot")
    if isinstance(error, RetryAfter):
        wait = error.retry_after
        seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
        return Outage("Telegram limits the rate", seconds, is_rate_limit=True)
    return Outage(f"Telegram failed: {cause_of(error, bot)}", needs_person=isinstance(error, BadRequest))


def address_of(chat_id: int | str, topic: int | str | None = None) -> str:
    return f"{chat_id}:{topic}" if topic else str(chat_id)


def destination(address: str) -> dict[str, Any]:
    """The parameters of a send."""
    chat_id, _, topic = address.partition(":")
    if topic.startswith(BUSINESS):
        return {"chat_id": int(chat_id), "business_connection_id": topic.removeprefix(BUSINESS)}
    name = "direct_messages_topic_id" if topic.startswith(DIRECT) else "message_thread_id"
    return {"chat_id": int(chat_id)} | ({name: int(topic.removeprefix(DIRECT))} if topic else {})
