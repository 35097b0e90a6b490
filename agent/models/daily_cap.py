"""A daily limit on a model's tokens."""

from dataclasses import dataclass

from midrun.agent.models.base import CapSpent, Model, Prompt, Response
from midrun.agent.text import tokens_in
from midrun.memory import spending
from midrun.memory.database import Database


@dataclass(frozen=True)
class DailyCap:
    db: Database
    model: str
    tokens: int

    async def check(self) -> None:
        if await self.db.read(spending.today, self.model) >= self.tokens:
            raise CapSpent(f"the daily cap of {self.tokens} tokens is spent")

    async def spend(self, tokens: int) -> None:
        await self.db.write(spending.add, self.model, tokens)


class CappedModel:
    def __init__(self, model: Model, cap: DailyCap) -> None:
        self._model = model
        self._cap = cap

    @property
    def name(self) -> str:
        return self._model.name

    async def complete(self, prompt: Prompt) -> Response:
        await self._cap.check()
        response = await self._model.complete(prompt)
        # A server that reports no usage must not make the cap endless.
        await self._cap.spend(response.usage.total_tokens or prompt.tokens + tokens_in(response.text))
        return response
