"""A test-mode conversation in this process, for `midrun chat` and `midrun mcp`."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from midrun import wiring
from midrun.agent.session.router import Receipt
from midrun.errors import UserError
from midrun.intake.channel import Channel, Incoming, Refusal
from midrun.intake.pipeline import Pipeline
from midrun.intake.session_keys import BadKey, Origin
from midrun.media.errors import MediaError
from midrun.memory import sessions, views
from midrun.memory.database import until
from midrun.memory.values import Attachment, Command, Item, Press, Sender
from midrun.memory.views import Conversation
from midrun.settings import Settings

TESTER = Sender("tester", "Tester")


@dataclass(frozen=True)
class LocalChat:
    pipeline: Pipeline
    channel: Channel
    origin: Origin
    session_id: int

    async def send(
        self, text: str = "", file: Path | None = None, command: Command | None = None, press: Press | None = None
    ) -> Receipt:
        async with self.pipeline.store.new_files() as files:
            try:
                attachment = Attachment(await self.pipeline.reader.store(file, files), name=file.name) if file else None
            except MediaError as error:
                raise UserError(f"{file}: {error}") from None
            item = Item(uuid.uuid4().hex, self.origin.chat, text, attachment, TESTER, command=command, press=press)
            [outcome] = await self.pipeline.accept(self.channel, [Incoming(self.origin, item)])
        if isinstance(outcome, Refusal):
            raise UserError(outcome.detail)
        assert outcome
        return outcome

    async def press(self, choice: str) -> Receipt:
        """A button of the last reply that has any, by its number or its label."""
        asking = [reply for reply in (await self.conversation()).replies if reply.body.buttons]
        for at, label in enumerate(asking[-1].body.buttons if asking else ()):
            if choice.casefold() in (str(at + 1), label.casefold()):
                return await self.send(press=Press(asking[-1].id, at))
        raise UserError("There is no such button.")

    async def idle(self) -> None:
        await until(
            self.pipeline.store.db, "session", self.session_id, lambda tx: not sessions.is_busy(tx, self.session_id)
        )

    async def conversation(self, limit: int = 200) -> Conversation:
        return await self.pipeline.store.db.read(views.conversation, self.session_id, limit)


@asynccontextmanager
async def open_local_chat(
    settings: Settings, agent: str | None, channel_name: str, chat: str, *, live_tools: bool = False
) -> AsyncIterator[LocalChat]:
    channel, origin = Channel(channel_name, wiring.chosen_agent(settings, agent)), Origin(chat, TESTER, mode="test")
    # Always on SQLite: on PostgreSQL, another machine's workers would answer, with their own tools and settings.
    async with (
        wiring.open_store(settings.model_copy(update={"database_url": None})) as store,
        wiring.open_pipeline(
            settings, store, [channel], serving=True, waits_for_knowledge=True, live_tools=live_tools
        ) as pipeline,
    ):
        try:
            key = pipeline.admission.session_key(channel, origin)
        except BadKey as error:
            raise UserError(str(error)) from None
        session_id = await store.db.write(sessions.ensure, key)
        async with pipeline.working(session_id):
            yield LocalChat(pipeline, channel, origin, session_id)
