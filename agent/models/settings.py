from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from midrun.common.setting_types import Secret, Section, Url
from midrun.memory.values import Usage

OPENAI_URL = "https://api.openai.com/v1"


class Price(Section):
    """For a million tokens, in any one currency."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None

    def of(self, usage: Usage) -> float:
        cached = usage.cached_tokens if self.cached_input is not None else 0
        fresh = usage.input_tokens - cached
        return (fresh * self.input + cached * (self.cached_input or 0) + usage.output_tokens * self.output) / 1e6


class ModelSettings(Section):
    name: str | None = None
    base_url: Url | None = None
    api_key: Secret | None = None
    api: Literal["chat", "responses"] = "chat"
    vision: bool = True
    context_tokens: Annotated[int, Field(ge=500)] = 32_000
    timeout: PositiveFloat = 120
    retries: NonNegativeInt = 5
    max_concurrent: PositiveInt = 256
    daily_tokens: PositiveInt | None = None
    price: Price | None = None
    options: dict[str, Any] = {}

    @property
    def is_named(self) -> bool:
        return bool(self.name or self.base_url)
