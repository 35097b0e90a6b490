"""Every setting, with its default. `docs/reference.md` explains them."""

import re
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from midrun.agent.knowledge.settings import EmbeddingSettings
from midrun.agent.models.settings import ModelSettings
from midrun.agent.notices import DEFAULTS
from midrun.agent.opening_hours import OpeningHours
from midrun.common.setting_types import (
    LocalPath,
    ModelOrFolder,
    Name,
    Names,
    Secret,
    Section,
    Url,
    beside_the_file,
    listed,
)
from midrun.intake.channel import ChannelSettings
from midrun.intake.channels import CHANNELS, ChannelTables
from midrun.intake.session_keys import KeyTemplate
from midrun.media.speech.interface import ALIASES, SIZES


class SpeechSettings(Section):
    engine: Literal["auto", "parakeet", "whisper"] = "auto"
    model: ModelOrFolder = "small"
    language: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    vocabulary: Names = []
    preload: bool = False
    base_url: Url | None = None
    api_key: Secret | None = None

    @field_validator("language")
    @classmethod
    def _language_code(cls, language: str | None) -> str | None:
        if language and not re.fullmatch(r"[a-zA-Z]{2,3}([-_]\w+)?", language):
            raise ValueError('must be a code such as "en" or "ru"; leave it out to have it detected')
        return re.split("[-_]", language)[0].lower() if language else None

    @model_validator(mode="after")
    def _known_model(self) -> Self:
        """Checked here, since a server loads the model only when a customer's note is waiting for it."""
        if not (self.base_url or self.model in (*SIZES, *ALIASES) or Path(self.model).parent.name):
            raise ValueError(f"speech.model must be a folder, a Hugging Face repository or one of {', '.join(SIZES)}")
        if "model" in self.model_fields_set and "engine" not in self.model_fields_set:
            self.engine = "whisper"  # Whoever names a Whisper model means that it should hear their notes.
        return self


class McpSettings(Section):
    command: str | None = None
    args: Names = []
    env: dict[str, SecretStr] = {}
    cwd: LocalPath = Path()
    url: Url | None = None
    headers: dict[str, Secret] = {}
    tools: Names | None = None
    read_only: dict[str, bool] = {}
    approve: Names = []
    timeout: PositiveFloat = 60

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self


if TYPE_CHECKING:
    _OwnChannelTables = Section
else:
    _own_tables = {name: (kind | None, None) for name, kind in CHANNELS.items() if kind.account_key}
    _OwnChannelTables = create_model("OwnChannelTables", __base__=Section, **_own_tables)


class AgentSettings(_OwnChannelTables):
    instructions: str = "You are a helpful assistant. Answer briefly, in the sender's language."
    description: str = ""
    handler: str | Callable[..., Any] | None = None
    tools: Annotated[list[LocalPath], BeforeValidator(listed), NoDecode] = []
    knowledge: LocalPath | None = None
    accept_while_running: bool = True
    max_messages_per_run: NonNegativeInt = 20
    session_key: str | None = None
    max_steps: PositiveInt = 12
    timeout: PositiveFloat = 180
    settle_seconds: NonNegativeFloat | None = None
    approval_hours: PositiveFloat = 24
    handoff: bool = True
    mcp: dict[Name, McpSettings] = {}
    agents: Names = []
    model: ModelSettings | None = None

    @field_validator("handler", mode="before")
    @classmethod
    def _names_a_function(cls, handler: object, info: ValidationInfo) -> object:
        if handler is None or callable(handler):
            return handler
        path, _, name = str(handler).rpartition(":")
        if not (path.endswith(".py") and name.isidentifier()):
            raise ValueError('must be "file.py:function"')
        return f"{beside_the_file(Path(path), info)}:{name}"

    @field_validator("session_key")
    @classmethod
    def _renders(cls, template: str | None) -> str | None:
        if template is not None:
            KeyTemplate(template)
        return template


class Settings(ChannelTables):
    data_dir: LocalPath = Path(".midrun")
    database_url: Secret | None = None
    retention_days: PositiveFloat | None = None
    normalize_timeout: PositiveFloat = 900
    model: ModelSettings = Field(default_factory=ModelSettings)
    judge: ModelSettings | None = None
    speech: SpeechSettings = Field(default_factory=SpeechSettings)
    embeddings: EmbeddingSettings = Field(default_factory=EmbeddingSettings)
    timezone: str | None = None
    opening_hours: dict[str, str] = {}
    notices: dict[str, dict[str, str]] = {}
    agents: Annotated[dict[Name, AgentSettings], Field(min_length=1)] = Field(
        default_factory=lambda: {"default": AgentSettings()}
    )

    @property
    def default_agent(self) -> str:
        return "default" if "default" in self.agents else next(iter(self.agents))

    @property
    def hours(self) -> OpeningHours:
        return OpeningHours(self.opening_hours, self.timezone)

    def model_of(self, agent: str) -> ModelSettings:
        """An agent's own model settings go over the shared ones, unless they name another server."""
        own = self.agents[agent].model
        if own is None or own.base_url:
            return own or self.model
        return self.model.overridden_by(own)

    def uses_builtin_responder(self, agent: str) -> bool:
        return not (self.agents[agent].handler or self.model_of(agent).is_named)

    def accounts(self, channel: str) -> dict[str, ChannelSettings]:
        """A channel's settings for each agent that is on it.

        Where agents need accounts, the shared table is the default agent's, and gives the others all but its account.
        """
        shared: ChannelSettings = getattr(self, channel)
        if (key := shared.account_key) is None:
            return dict.fromkeys(self.agents, shared)
        tables = {self.default_agent: shared}
        for name, agent in self.agents.items():
            if own := getattr(agent, channel):
                tables[name] = tables.get(name, shared.model_copy(update={key: None})).overridden_by(own)
        return {name: table for name, table in tables.items() if getattr(table, key)}

    @property
    def agents_in_order(self) -> list[str]:
        """Each after those that it uses as tools."""
        return list(TopologicalSorter({name: agent.agents for name, agent in self.agents.items()}).static_order())

    @field_validator("database_url")
    @classmethod
    def _postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("must begin with postgresql://; leave it out for SQLite")
        return url

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        zones = {zone.lower(): zone for zone in available_timezones()} if name else {}
        if name and name.lower() not in zones:
            raise ValueError('must be a name such as "Europe/Berlin" or "UTC"')
        return zones[name.lower()] if name else None

    @field_validator("opening_hours")
    @classmethod
    def _readable_hours(cls, table: dict[str, str]) -> dict[str, str]:
        OpeningHours(table)
        return table

    @field_validator("notices")
    @classmethod
    def _known_notices(cls, notices: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for language, texts in notices.items():
            for name, text in texts.items():
                if name not in DEFAULTS["en"]:
                    raise ValueError(f"{language}.{name} is no notice; they are {', '.join(DEFAULTS['en'])}")
                if not text.strip() or _placeholders(text) - _placeholders(DEFAULTS["en"][name]):
                    raise ValueError(f"{language}.{name} is empty or has an unknown {{placeholder}}")
        return notices

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        for name, agent in self.agents.items():
            if unknown := [other for other in agent.agents if other not in self.agents]:
                raise ValueError(f"agents.{name}.agents: there is no agent named {unknown[0]!r}")
            if own := [other for other in agent.agents if self.agents[other].handler]:
                raise ValueError(f"agents.{name}.agents: {own[0]!r} has a handler, and so cannot serve as a tool")
            if self.model_of(name).lacks_key and (info.context or {}).get("needs_key", True):
                raise ValueError("model.name needs model.api_key (for OpenAI) or model.base_url (for another server)")
        try:
            _ = self.agents_in_order
        except CycleError as error:
            raise ValueError(f"agents use each other as tools in a cycle: {' -> '.join(error.args[1][::-1])}") from None
        for channel, kind in CHANNELS.items():
            key = kind.account_key
            given = [getattr(table, key) for table in self.accounts(channel).values() if key]
            accounts = [each for each in given if not isinstance(each, list)]  # A list, as of sites, may be shared.
            if len(set(accounts)) < len(accounts):
                raise ValueError(f"{channel}.{key}: two agents have the same one")
        return self


def _placeholders(text: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(text) if name is not None}
