from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveInt

from midrun.common.setting_types import Secret, Url
from midrun.intake.channel import Channel, ChannelSettings, Services

if TYPE_CHECKING:
    from fastapi import APIRouter


class HttpSettings(ChannelSettings):
    """The console and the webhooks are served at the same address."""

    title = "HTTP"

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8470
    token: Secret | None = None
    max_upload_mb: PositiveInt = 200
    callback_url: Url | None = None
    callback_secret: Secret | None = None

    def open(self, name: str, agent: str) -> Channel:
        from midrun.intake.channels.http.channel import HttpChannel

        return HttpChannel(name, agent, self)

    @staticmethod
    def routes(channels: Mapping[str, Any], services: Services) -> "APIRouter":
        from midrun.intake.channels.http.routes import Api

        return Api(channels, services).router()
