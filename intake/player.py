"""Plays a recorded conversation through the pipeline, in test mode.

While the session is busy, lines arrive at their recorded gaps; idle time is skipped. Files are read
ahead and then held pending for a set time, so that the machine's load does not decide which lines
meet a running agent.
"""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo

from midrun.common.tasks import KeyedTasks
from midrun.intake.channel import Capabilities, Channel, Incoming, Refusal
from midrun.intake.pipeline import Pipeline
from midrun.intake.recordings.times import moment_of
from midrun.intake.recordings.values import Line, RecordedFile, RecordingError
from midrun.intake.session_keys import Origin
from midrun.memory import history, sessions, views
from midrun.memory.database import Job, until
from midrun.memory.file_store import Files
from midrun.memory.values import Attachment, Content, Item, Press, Sender, SessionKey
from midrun.memory.views import Conversation

FILES_AT_ONCE = 64
NEXT_BURST_AFTER = 60
"""A file this many seconds from the customer's other lines is not held, since holding it would change nothing."""
STEADY_BURST_GAP = 5
BUTTONS_REACH = 50
"""How many messages back a pressed button is looked for."""


@dataclass(frozen=True)
class PlayerOptions:
    own_history: bool = False
    zone: tzinfo | None = None
    """Of recorded times that name none. Without it, the machine's."""
    steady_at: float | None = None
    """With this, nothing depends on anybody's speed or on today's date: a burst arrives at once, the next one waits
    for the answer, and an undated line is sent at this moment."""


@dataclass
class _Prepared:
    content: Content
    hold: float
    arrived_at: float = 0


class ReplayChannel(Channel):
    """Hands over files that were read ahead, once each has been held for its time."""

    capabilities = Capabilities(unread_per_sender=None)

    def __init__(self, agent: str, *, ocr: bool) -> None:
        super().__init__("replay", agent)
        self.ocr = ocr
        self.prepared: dict[str | None, _Prepared] = {}

    async def fetch(self, file: Attachment, files: Files) -> Content:
        prepared = self.prepared[file.source]
        await asyncio.sleep(prepared.arrived_at + prepared.hold - time.monotonic())
        return prepared.content


class Player:
    """Plays conversations to one agent."""

    def __init__(
        self, pipeline: Pipeline, channel: ReplayChannel, jobs: KeyedTasks[Job], options: PlayerOptions
    ) -> None:
        self._pipeline = pipeline
        self._db = pipeline.store.db
        self._jobs = jobs
        self._channel = channel
        self._options = options
        self._is_steady = options.steady_at is not None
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
        for places in bursts(lines, STEADY_BURST_GAP if self._is_steady else 0):
            first, together = lines[places[0]], [items[at] for at in places]
            if first.role == "customer":
                waits = before is None or first.press or self._is_steady
                await self._idle_or(None if waits else released_at + first.seconds - (before or 0), session_id)
                if first.press:
                    together[0] = await self._pressed(together[0], session_id)
                before, released_at = first.seconds, time.monotonic()
                await self._accept(origin, together)
                continue
            await self._idle_or(None, session_id)
            if not self._options.own_history:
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
            return await self._pipeline.reader.read_path(file.path, file.kind, ocr=self._channel.ocr)

    def _item(self, key: SessionKey, lines: list[Line], at: int, content: Content) -> Item:
        line, file = lines[at], None
        if line.file:
            source = f"{key.key}/{at}"
            file = Attachment(content.file or line.file.name, source, line.file.name, content.kind)
            is_held = _is_in_burst(lines, at) and not self._is_steady
            self._channel.prepared[source] = _Prepared(content, _usual_reading_time(content) if is_held else 0)
        return Item(
            line.id,
            key.key,
            line.press or line.text,
            file,
            Sender(line.sender_id or line.sender, line.sender),
            line.role,
            line.command,
            edits=line.edits,
            reply_to=line.reply_to,
            forwarded_from=line.forwarded_from,
            context=line.context or {},
            sent_at=self._sent_at(line),
        )

    def _sent_at(self, line: Line) -> float | None:
        if (moment := moment_of(line.at)) is None:
            return self._options.steady_at
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._options.zone)).timestamp()

    async def _pressed(self, item: Item, session_id: int) -> Item:
        """If the agent offered no such button, the label is typed, as a customer would have to."""
        for reply in reversed((await self._db.read(views.conversation, session_id, BUTTONS_REACH)).replies):
            labels = [label.casefold() for label in reply.body.buttons]
            if item.text.casefold() in labels:
                return replace(item, press=Press(reply.id, labels.index(item.text.casefold())))
        return item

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


def bursts(lines: list[Line], gap: float) -> Iterator[range]:
    """The places of lines that arrive together. Those of one moment always do: an export may count only minutes."""
    start = 0
    for at, (line, following) in enumerate(itertools.pairwise(lines), 1):
        is_near = following.seconds - line.seconds <= (0 if line.expect else gap)
        if not is_near or following.role != line.role or following.press:
            yield range(start, at)
            start = at
    if lines:
        yield range(start, len(lines))


def _is_in_burst(lines: list[Line], at: int) -> bool:
    line = lines[at]
    return line.role == "customer" and any(
        other is not line and other.role == "customer" and abs(other.seconds - line.seconds) < NEXT_BURST_AFTER
        for other in lines[max(at - 1, 0) : at + 2]
    )


def _usual_reading_time(content: Content) -> float:
    """About what a download and a small server's reading take."""
    if content.kind == "voice":
        return 1 + (content.seconds or 0) / 15
    return 0.2 if content.image_text is None else 1.5
