from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from midrun.common.setting_types import Secret, Section, Url
from midrun.memory.values import Usage

OPENAI_URL = "https://api.openai.com/v1"
EMBEDDED = "local"
EMBEDDED_REQUEST_TOKENS = 6000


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

    @property
    def is_embedded(self) -> bool:
        return self.name == EMBEDDED and not self.base_url

    @property
    def lacks_key(self) -> bool:
        return bool(self.name) and not (self.is_embedded or self.base_url or self.api_key)

    @property
    def sees(self) -> bool:
        return self.is_named and self.vision and not self.is_embedded

    @property
    def request_tokens(self) -> int:
        return min(self.context_tokens, EMBEDDED_REQUEST_TOKENS) if self.is_embedded else self.context_tokens

    @model_validator(mode="after")
    def _usable_answer_length(self) -> Self:
        most = self.options.get("max_tokens", 1)
        if self.is_embedded and not (type(most) is int and most > 0):
            raise ValueError("model.options.max_tokens must be a whole number above 0")
        return self
