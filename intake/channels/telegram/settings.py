import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PositiveFloat
from pydantic_settings import NoDecode

from midrun.common.setting_types import Secret, Url, listed, revealed
from midrun.intake.channel import Channel, ChannelSettings, Services

if TYPE_CHECKING:
    from fastapi import APIRouter


def _id_or_everyone(value: str) -> str:
    if not re.fullmatch(r"\*|-?\d+", value):
        raise ValueError('must be a numeric Telegram id, or "*"')
    return value


class TelegramSettings(ChannelSettings):
    title = "Telegram"
    account_key = "token"
    how_to_set_up = "For a bot, set MIDRUN_TELEGRAM__TOKEN to a token from @BotFather."

    token: Secret | None = None
    api_url: Url = "https://api.telegram.org"
    allow: Annotated[list[Annotated[str, AfterValidator(_id_or_everyone)]], BeforeValidator(listed), NoDecode] = []
    public_url: Url | None = None
    webhook_secret: Secret | None = None
    alert_chat: int | None = None
    remind_minutes: PositiveFloat = 10

    @property
    def secret_token(self) -> str:
        """The webhook's: the same in every process and after a restart, without being stored."""
        derived = hmac.new((revealed(self.token) or "").encode(), b"webhook", hashlib.sha256).hexdigest()
        return revealed(self.webhook_secret) or derived

    def open(self, name: str, agent: str) -> Channel:
        from midrun.intake.channels.telegram.channel import TelegramChannel

        return TelegramChannel(name, agent, self)

    @staticmethod
    def routes(channels: Mapping[str, Any], services: Services) -> "APIRouter":
        from midrun.intake.channels.telegram.webhook import webhook_router

        return webhook_router(channels, services.accept)
