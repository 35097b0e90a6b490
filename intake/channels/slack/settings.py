import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PositiveFloat
from pydantic_settings import NoDecode

from midrun.common.setting_types import Secret, Url, listed
from midrun.intake.channel import Channel, ChannelSettings, Services

if TYPE_CHECKING:
    from fastapi import APIRouter


def _channel_id(value: str) -> str:
    if not re.fullmatch(r"[CGD][A-Z0-9_]+", value):
        raise ValueError("must be a channel's id, such as C012AB3CD, and not its name")
    return value


def _id_or_everyone(value: str) -> str:
    if not re.fullmatch(r"\*|[UWCGD][A-Z0-9_]+", value):
        raise ValueError('must be the id of a member or a channel, such as U012AB3CD, or "*"')
    return value


class SlackSettings(ChannelSettings):
    title = "Slack"
    account_key = "bot_token"
    how_to_set_up = "For an app, set MIDRUN_SLACK__BOT_TOKEN and MIDRUN_SLACK__APP_TOKEN."

    bot_token: Secret | None = None
    app_token: Secret | None = None
    signing_secret: Secret | None = None
    api_url: Url = "https://slack.com"
    allow: Annotated[list[Annotated[str, AfterValidator(_id_or_everyone)]], BeforeValidator(listed), NoDecode] = []
    alert_chat: Annotated[str, AfterValidator(_channel_id)] | None = None
    remind_minutes: PositiveFloat = 10

    def open(self, name: str, agent: str) -> Channel:
        from midrun.intake.channels.slack.channel import SlackChannel

        return SlackChannel(name, agent, self)

    @staticmethod
    def routes(channels: Mapping[str, Any], services: Services) -> "APIRouter":
        from midrun.intake.channels.slack.webhook import webhook_router

        return webhook_router(channels, services.accept)
