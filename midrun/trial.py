"""A test-mode conversation in this process, for `midrun chat` and `midrun mcp`."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from agent.router import Receipt
from intake.keys import BadKey, Origin
from intake.pipeline import Pipeline
from media.errors import MediaError
from memory import sessions, views
from memory.database import until
from memory.values import Attachment, Command, Item, Sender, SessionKey
from memory.views import Conversation
from midrun import wiring
from midrun.errors import UserError
from midrun.settings import Settings

TESTER = Sender("tester", "Tester")


@dataclass(frozen=True)
class Trial:
    pipeline: Pipeline
    key: SessionKey
    session_id: int

    async def send(self, text: str = "", file: Path | None = None, command: Command | None = None) -> Receipt:
        try:
            attachment = Attachment(await self.pipeline.reader.store(file), name=file.name) if file else None
        except MediaError as error:
            raise UserError(f"{file}: {error}") from None
        item = Item(uuid.uuid4().hex, self.key.key, text, attachment, TESTER, command=command)
        return await self.pipeline.accept(self.key, item)

    async def idle(self) -> None:
        await until(
            self.pipeline.store.db, "session", self.session_id, lambda tx: not sessions.is_busy(tx, self.session_id)
        )

    async def conversation(self, limit: int = 200) -> Conversation:
        return await self.pipeline.store.db.read(views.conversation, self.session_id, limit)


@asynccontextmanager
async def open_trial(
    settings: Settings, agent: str | None, channel: str, chat: str, *, live_tools: bool = False
) -> AsyncIterator[Trial]:
    # Always on SQLite: on PostgreSQL, another machine's workers would answer, with their own tools and settings.
    async with (
        wiring.open_store(settings.model_copy(update={"database_url": None})) as store,
        wiring.open_pipeline(settings, store, serving=True, live_tools=live_tools) as pipeline,
    ):
        try:
            key = pipeline.session_key(wiring.chosen_agent(settings, agent), "test", Origin(channel, chat, TESTER))
        except BadKey as error:
            raise UserError(str(error)) from None
        session_id = await store.db.write(sessions.ensure, key)
        async with pipeline.working(session_id):
            yield Trial(pipeline, key, session_id)
