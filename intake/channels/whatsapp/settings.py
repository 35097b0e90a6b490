import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import NoDecode

from midrun.common.setting_types import Secret, Url, listed
from midrun.intake.channel import Channel, ChannelSettings, Services

if TYPE_CHECKING:
    from fastapi import APIRouter

USER_ID = r"[A-Z]{2}\.(?:ENT\.)?[A-Za-z0-9]{1,128}"
"""A business-scoped user id."""


def _sender_or_everyone(value: str) -> str:
    if re.fullmatch(rf"\*|{USER_ID}", value):
        return value
    if not re.fullmatch(r"[1-9][0-9]{5,14}", digits := re.sub(r"[\s+().-]", "", value)):
        raise ValueError('must be a phone number with its country code, a WhatsApp user id, or "*"')
    return digits


def _graph_id(value: str) -> str:
    if not re.fullmatch(r"\w+", value := value.strip(), re.ASCII):
        raise ValueError("must be the id that Meta shows under the phone number, and not the number itself")
    return value


class WhatsAppSettings(ChannelSettings):
    title = "WhatsApp"
    account_key = "phone_number_id"
    how_to_set_up = "For a number, set whatsapp.phone_number_id, token, app_secret and verify_token."

    phone_number_id: Annotated[str, AfterValidator(_graph_id)] | None = None
    token: Secret | None = None
    app_secret: Secret | None = None
    verify_token: Secret | None = None
    api_url: Url = "https://graph.facebook.com"
    allow: Annotated[list[Annotated[str, AfterValidator(_sender_or_everyone)]], BeforeValidator(listed), NoDecode] = []
    template: Annotated[str, Field(pattern=r"^[a-z0-9_]{1,512}$")] | None = None
    template_language: Annotated[str, Field(pattern=r"^[a-z]{2,3}(_[A-Z]{2,3})?$")] = "en_US"
    list_button: Annotated[str, Field(min_length=1, max_length=20)] = "Choose"

    @property
    def missing(self) -> list[str]:
        return [f"whatsapp.{key}" for key in ("token", "app_secret", "verify_token") if not getattr(self, key)]

    def open(self, name: str, agent: str) -> Channel:
        from midrun.intake.channels.whatsapp.channel import WhatsAppChannel

        return WhatsAppChannel(name, agent, self)

    @staticmethod
    def routes(channels: Mapping[str, Any], services: Services) -> "APIRouter":
        from midrun.intake.channels.whatsapp.webhook import webhook_router

        return webhook_router(channels, services.accept)
