"""Plays a recorded conversation through the pipeline, in test mode.

While the session is busy, lines arrive at their recorded gaps; idle time is skipped. Files are read
ahead and then held pending for a set time, so that the machine's load does not decide which lines
meet a running agent.
"""

import asyncio
import itertools
import time
from contextlib import suppress
from dataclasses import dataclass

from midrun.common.tasks import KeyedTasks
from midrun.intake.channel import Capabilities, Channel, Incoming, Refusal
from midrun.intake.pipeline import Pipeline
from midrun.intake.recordings.values import Line, RecordedFile, RecordingError
from midrun.intake.session_keys import Origin
from midrun.memory import history, sessions, views
from midrun.memory.database import Job, until
from midrun.memory.file_store import Files
from midrun.memory.values import Attachment, Content, Item, Sender, SessionKey
from midrun.memory.views import Conversation

FILES_AT_ONCE = 64
NEXT_BURST_AFTER = 60
"""A file is not held if the next line comes this many seconds later, since holding it would change nothing."""


@dataclass
class _Prepared:
    content: Content
    hold: float
    arrived_at: float = 0


class ReplayChannel(Channel):
    """Hands over files that were read ahead, once each has been held for its time."""

    capabilities = Capabilities(unread_per_sender=None)

    def __init__(self, agent: str) -> None:
        super().__init__("replay", agent)
        self.prepared: dict[str | None, _Prepared] = {}

    async def fetch(self, file: Attachment, files: Files) -> Content:
        prepared = self.prepared[file.source]
        await asyncio.sleep(prepared.arrived_at + prepared.hold - time.monotonic())
        return prepared.content


class Player:
    def __init__(
        self, pipeline: Pipeline, channel: ReplayChannel, jobs: KeyedTasks[Job], *, ocr: bool, own_history: bool
    ) -> None:
        self._pipeline = pipeline
        self._db = pipeline.store.db
        self._jobs = jobs
        self._channel = channel
        self._ocr = ocr
        self._own_history = own_history
        self._numbers = itertools.count()
        self._reading = asyncio.Semaphore(FILES_AT_ONCE)

    async def read_ahead(self, lines: list[Line]) -> list[Content]:
        """Each line's content."""
        files = list(dict.fromkeys(line.file for line in lines if line.file))
        contents = dict(zip(files, await asyncio.gather(*map(self._read, files)), strict=True))
        return [contents[line.file] if line.file else Content() for line in lines]

    async def play(self, name: str, lines: list[Line], contents: list[Content]) -> Conversation:
        origin = Origin(name, Sender(), mode="test", session=f"{next(self._numbers)}:{name}")
        key = self._pipeline.admission.session_key(self._channel, origin)
        session_id = await self._db.write(sessions.ensure, key)
        items = [self._item(key, lines, at, content) for at, content in enumerate(contents)]
        before, released_at, last_team_entry = None, 0.0, 0
        # Lines of one moment arrive together: an export's clock may count only minutes.
        for (role, seconds), moment in itertools.groupby(zip(lines, items, strict=True), _moment):
            due = released_at + seconds - before if role == "customer" and before is not None else None
            await self._idle_or(due, session_id)
            together = [item for _, item in moment]
            if role == "customer":
                before, released_at = seconds, time.monotonic()
                await self._accept(origin, together)
            elif not self._own_history:
                await self._db.write(history.hide_agent_since, session_id, last_team_entry)
                await self._accept(origin, together)
                await self._idle_or(None, session_id)
                last_team_entry = await self._db.read(history.last_id, session_id)
        await self._idle_or(None, session_id)
        for item in items:
            if item.file:
                del self._channel.prepared[item.file.source]
        return await self._db.read(views.conversation, session_id)

    async def _read(self, file: RecordedFile) -> Content:
        if file.path is None:
            return Content(file.kind, error=file.error)
        async with self._reading:
            return await self._pipeline.reader.read_path(file.path, file.kind, ocr=self._ocr)

    def _item(self, key: SessionKey, lines: list[Line], at: int, content: Content) -> Item:
        line, file = lines[at], None
        if line.file:
            source = f"{key.key}/{at}"
            file = Attachment(content.file or line.file.name, source, line.file.name, content.kind)
            following = lines[at + 1] if at + 1 < len(lines) and line.role == "customer" else None
            matters = following and following.role == "customer" and following.seconds - line.seconds < NEXT_BURST_AFTER
            self._channel.prepared[source] = _Prepared(content, _usual_reading_time(content) if matters else 0)
        return Item(
            line.id,
            key.key,
            line.text,
            file,
            Sender(line.sender, line.sender),
            line.role,
            edits=line.edits,
            reply_to=line.reply_to,
            forwarded_from=line.forwarded_from,
        )

    async def _accept(self, origin: Origin, items: list[Item]) -> None:
        for item in items:
            if item.file:
                self._channel.prepared[item.file.source].arrived_at = time.monotonic()
        for outcome in await self._pipeline.accept(self._channel, [Incoming(origin, item) for item in items]):
            if isinstance(outcome, Refusal):
                raise RecordingError(outcome.detail)

    async def _idle_or(self, due: float | None, session_id: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None if due is None else due - time.monotonic()):
                await until(self._db, "session", session_id, lambda tx: not sessions.is_busy(tx, session_id))
                await self._jobs.join(Job("summarize", session_id, session_id))


def _moment(pair: tuple[Line, Item]) -> tuple[str, float]:
    return pair[0].role, pair[0].seconds


def _usual_reading_time(content: Content) -> float:
    """About what a download and a small server's reading take."""
    if content.kind == "voice":
        return 1 + (content.seconds or 0) / 15
    return 0.2 if content.image_text is None else 1.5
