"""A daily limit on a model's tokens."""

from midrun.agent.models.base import CapSpent, Model, Prompt, Response
from midrun.agent.text import tokens_in
from midrun.memory import spending
from midrun.memory.database import Database


class CappedModel:
    def __init__(self, model: Model, db: Database, daily_tokens: int) -> None:
        self._model = model
        self._db = db
        self._daily_tokens = daily_tokens

    @property
    def name(self) -> str:
        return self._model.name

    async def complete(self, prompt: Prompt) -> Response:
        if await self._db.read(spending.today, self.name) >= self._daily_tokens:
            raise CapSpent(f"the daily cap of {self._daily_tokens} tokens is spent")
        response = await self._model.complete(prompt)
        # A server that reports no usage must not make the cap endless.
        tokens = response.usage.total_tokens or prompt.tokens + tokens_in(response.text)
        await self._db.write(spending.add, self.name, tokens)
        return response
