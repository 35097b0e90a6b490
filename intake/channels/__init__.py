"""The channels. Each is a folder here, and a line below."""

from pydantic import Field

from midrun.common.setting_types import Section
from midrun.intake.channel import ChannelSettings
from midrun.intake.channels.http.settings import HttpSettings
from midrun.intake.channels.slack.settings import SlackSettings
from midrun.intake.channels.telegram.settings import TelegramSettings
from midrun.intake.channels.website.settings import WebsiteSettings
from midrun.intake.channels.whatsapp.settings import WhatsAppSettings


class ChannelTables(Section):
    """A channel is named after its table in the settings."""

    http: HttpSettings = Field(default_factory=HttpSettings)
    telegram: TelegramSettings = Field(default_factory=TelegramSettings)
    whatsapp: WhatsAppSettings = Field(default_factory=WhatsAppSettings)
    slack: SlackSettings = Field(default_factory=SlackSettings)
    website: WebsiteSettings = Field(default_factory=WebsiteSettings)


CHANNELS: dict[str, type[ChannelSettings]] = {name: type(table) for name, table in ChannelTables()}
