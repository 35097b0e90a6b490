"""The Bot API client. Its errors can quote the token, so only `cause_of` puts one into words."""

import hashlib
import hmac
import warnings
from dataclasses import dataclass, field

from telegram import Bot
from telegram.error import TelegramError
from telegram.request import HTTPXRequest

UPDATE_KINDS = ["message", "edited_message"]
SEND_SECONDS = 15

# Updates are fetched raw: parsed as a batch, one unreadable update would hide all the others.
warnings.filterwarnings("ignore", message=r"Please use 'Bot\.\w+' instead")
warnings.filterwarnings("ignore", message=r".*attribute `\w+` will be of type")  # We take either type of duration.


class SetupError(Exception):
    """The bot cannot run with these settings."""


@dataclass(frozen=True)
class BotOptions:
    token: str = field(repr=False)
    api_url: str
    allow: frozenset[str] = frozenset()
    webhook_url: str | None = None
    webhook_secret: str | None = field(default=None, repr=False)
    alert_chat: int | None = None
    remind_after: float = 600

    @property
    def secret(self) -> str:
        """The same in every process and after a restart, without being stored."""
        return self.webhook_secret or hmac.new(self.token.encode(), b"webhook", hashlib.sha256).hexdigest()


def open_bot(options: BotOptions) -> Bot:
    root = options.api_url.rstrip("/")
    request = HTTPXRequest(read_timeout=SEND_SECONDS, write_timeout=SEND_SECONDS, pool_timeout=30)
    return Bot(options.token, f"{root}/bot", f"{root}/file/bot", request, get_updates_request=request)


def cause_of(error: TelegramError, bot: Bot) -> str:
    return error.message.replace(bot.token, "[token]")[:200]


def address_of(chat_id: int | str, topic: int | str | None = None) -> str:
    return f"{chat_id}:{topic}" if topic else str(chat_id)


def chat_and_topic(address: str) -> tuple[int, int | None]:
    chat_id, _, topic = address.partition(":")
    return int(chat_id), int(topic) if topic else None
