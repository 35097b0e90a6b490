"""The normalize stage: a pending item becomes ready, with its content or with the reason why there is none."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from midrun.agent.crash_loops import GIVE_UP_AFTER, Quarantine, counted_attempt
from midrun.agent.notices import Notices, language_of
from midrun.agent.session import edits, router
from midrun.agent.session.delays import Delays
from midrun.common import tracing
from midrun.common.events import EventLog
from midrun.common.fair_threads import working_for
from midrun.common.trouble import GIVE_UP_HOURS, Outage, OwnFault
from midrun.common.work_clock import work_limit
from midrun.intake.channel import Channel, FileTooLarge
from midrun.intake.file_reader import Reader
from midrun.intake.health import Health
from midrun.media.errors import MediaError
from midrun.memory import inbox, sessions
from midrun.memory.database import StoreError, Tx
from midrun.memory.file_store import Files, TooLarge
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.store import Store
from midrun.memory.values import Attachment, Content, Message

LINGER = 0.7
"""Seconds that an item waits for the rest of its album, or of a long paste."""
FILES_AT_ONCE_PER_SENDER = 4
TEST_PATIENCE = 5
"""Seconds for which an outage is waited out in test mode, where somebody is waiting for the result."""

log = EventLog("midrun.normalize")


@dataclass(frozen=True)
class NormalizeOptions:
    sees: Mapping[str, bool]
    """For each agent, whether its model takes images."""
    seconds: float
    """How long the work on one file may take."""


class Normalizer:
    def __init__(
        self,
        store: Store,
        reader: Reader,
        channels: Sequence[Channel],
        health: Health,
        notices: Notices,
        options: NormalizeOptions,
    ) -> None:
        self._store = store
        self._db = store.db
        self._reader = reader
        self._channels = {(channel.agent, channel.name): channel for channel in channels}
        self._health = health
        self._notices = notices
        self._delays = Delays(store.db, notices)
        self._options = options
        self._quarantine = Quarantine()
        self._shares: WeakValueDictionary[tuple[str, object], asyncio.Semaphore] = WeakValueDictionary()

    async def normalize(self, message_id: int) -> None:
        """Raises Outage or StoreError if the item has to stay pending, to be tried again."""
        message = await self._db.read(inbox.table.get, message_id)
        if message is None or message.state != "pending":
            return
        with suppress(UnknownSession), tracing.span("normalize", {}, message.item.trace):
            async with self._store.new_files() as files:
                content = await self._content_of(message, message.item.file, files) if message.item.file else Content()
                if message.item.more_coming:
                    await asyncio.sleep(min(message.accepted_at + LINGER - time.time(), LINGER))
                await self._db.write(router.mark_ready, message, content)
            outcome = {"message_id": message.id, "kind": content.kind, "cause": content.error}
            log.info("item normalized", extra=outcome | {"seconds": round(time.time() - message.accepted_at, 3)})

    async def _content_of(self, message: Message, file: Attachment, files: Files) -> Content:
        if message.attempts >= GIVE_UP_AFTER:
            return Content(file.kind, error=f"reading it was interrupted {message.attempts} times")
        session, likely = await self._db.read(_surroundings, message)
        sender = (session.channel, message.item.sender.id or session.id)
        share = self._shares.setdefault(sender, asyncio.Semaphore(FILES_AT_ONCE_PER_SENDER))
        stored = message.stored_file
        try:
            async with share, self._quarantine.slot(message.attempts), counted_attempt(self._db, message):
                with working_for(sender):
                    async with work_limit(self._options.seconds):
                        if isinstance(fetched := stored or await self._fetch(session, message, file, files), Content):
                            return fetched
                        stored, ocr = fetched, not self._options.sees.get(session.agent, True)
                        return await self._reader.read(stored, file.kind, likely, ocr, into=files)
        except TimeoutError:
            reason = f"it was not ready within {self._options.seconds:g} s"
        except (MediaError, TooLarge, OwnFault) as error:
            reason = str(error)
        except Outage as outage:
            if time.time() - message.accepted_at < (GIVE_UP_HOURS * 3600 if session.mode == "live" else TEST_PATIENCE):
                await self._delays.report(message, message.accepted_at, outage)
                raise
            reason = str(outage)
        except StoreError as error:  # A full disk can leave the database enough room for a notice.
            await self._delays.report(message, message.accepted_at, Outage(str(error)))
            raise
        except UnknownSession:
            raise
        except Exception:
            log.exception("normalize failed", extra={"message_id": message.id})
            reason = "an internal error occurred"
        return Content(file.kind, file=stored, error=reason)

    async def _fetch(self, session: Session, message: Message, file: Attachment, files: Files) -> str | Content:
        if (channel := self._channels.get((session.agent, session.channel))) is None:
            raise MediaError("its channel is no longer set up")
        breaker = self._health.breaker(channel.dependency("downloads"))
        try:
            fetched = await breaker.call(message.id, partial(channel.fetch, file, files))
        except FileTooLarge as error:
            if channel.capabilities.sends_notices:
                text = self._notices.get("too_large", language_of(message), limit=error.megabytes)
                await self._db.write(
                    router.send_notice, session.full_key, message.item.address, text, unless_last=[text]
                )
            raise
        if isinstance(fetched, str):
            await self._db.write(_record_download, message, fetched)
        return fetched


def _surroundings(tx: Tx, message: Message) -> tuple[Session, list[str]]:
    """The session, and the languages that its sender has used of late."""
    session = sessions.table.get(tx, message.session_id)
    if session is None:
        raise UnknownSession(message.session_id)
    recent = [each for each in inbox.newest(tx, session.id, 8) if each.item.sender == message.item.sender]
    return session, list(dict.fromkeys(filter(None, map(language_of, recent))))


def _record_download(tx: Tx, pending: Message, name: str) -> None:
    with sessions.locked(tx, pending.session_id):
        message = inbox.table.get(tx, pending.id)
        if message and message.state == "pending" and edits.same_file(message.item, pending.item):
            inbox.record_download(tx, message, name)
