import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, PositiveInt, SecretStr
from pydantic_settings import NoDecode

from midrun.common.setting_types import Secret, listed
from midrun.intake.channel import Channel, ChannelSettings, Services

if TYPE_CHECKING:
    from fastapi import APIRouter

SECRET_CHARS = 32
"""Every signed-in customer holds a signature, against which they could try to guess a shorter secret."""


def _as_browsers_send_it(origin: str) -> str:
    if origin == "*":
        return origin
    parts = urlsplit(origin.strip().lower())
    is_plain = re.fullmatch(r"https?://[\w.:\[\]-]+/?", parts.geturl())
    if not (is_plain and parts.hostname):
        raise ValueError('must be a site without a path, such as "https://shop.example", or "*"')
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname.encode("idna").decode()
    is_usual_port = parts.port in (None, 443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{host}" + ("" if is_usual_port else f":{parts.port}")


def _long_enough(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value()) < SECRET_CHARS:
        raise ValueError(f"must have at least {SECRET_CHARS} characters; `openssl rand -hex 32` makes one")
    return secret


def _hex_color(color: str) -> str:
    if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", color):
        raise ValueError('must be a colour such as "#11706a"')
    return color


_Origin = Annotated[str, AfterValidator(_as_browsers_send_it)]


class WebsiteSettings(ChannelSettings):
    title = "Website"
    account_key = "origins"
    how_to_set_up = 'For a chat on your site, set website.origins = ["https://shop.example"].'

    origins: Annotated[list[_Origin], BeforeValidator(listed), NoDecode] = []
    secret: Annotated[Secret, AfterValidator(_long_enough)] | None = None
    name: str | None = None
    greeting: str | None = None
    color: Annotated[str, AfterValidator(_hex_color)] = "#11706a"
    max_upload_mb: PositiveInt = 10
    messages_per_minute: PositiveInt = 30

    def open(self, name: str, agent: str) -> Channel:
        from midrun.intake.channels.website.channel import WebsiteChannel

        return WebsiteChannel(name, agent, self)

    @staticmethod
    def routes(channels: Mapping[str, Any], services: Services) -> "APIRouter":
        from midrun.intake.channels.website.routes import chat_router

        return chat_router(channels, services)
