"""The normalize stage: a pending item becomes ready, with its content or with the reason why there is none."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from midrun.agent.crash_loops import GIVE_UP_AFTER, Quarantine
from midrun.agent.notices import Notices, language_of
from midrun.agent.session import router
from midrun.common.retry import Outage, retry
from midrun.intake.channel import Channel, FileTooLarge
from midrun.intake.file_reader import Reader, SpeechUnavailable
from midrun.media.errors import MediaError
from midrun.memory import inbox, sessions
from midrun.memory.database import StoreError, Tx
from midrun.memory.file_store import TooLarge
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.store import Store
from midrun.memory.values import Attachment, Content, Message

LINGER = 0.7
"""Seconds that an item waits for the rest of its album, or of a long paste."""
FILES_AT_ONCE_PER_SENDER = 4
DOWNLOAD_SECONDS = 60
"""For how long a download that fails is tried again."""

log = logging.getLogger("midrun.normalize")


class Normalizer:
    def __init__(
        self,
        store: Store,
        reader: Reader,
        channels: Sequence[Channel],
        notices: Notices,
        sees: Mapping[str, bool],
        deadline: float,
        background_ocr: bool,
    ) -> None:
        """`sees` says, for each agent, whether its model takes images."""
        self._channels = {(channel.agent, channel.name): channel for channel in channels}
        self._notices = notices
        self._files = store.files
        self._db = store.db
        self._reader = reader
        self._sees = sees
        self._deadline = deadline
        self._background_ocr = background_ocr
        self._quarantine = Quarantine()
        self._shares: WeakValueDictionary[tuple[str, object], asyncio.Semaphore] = WeakValueDictionary()
        self._one_in_background = asyncio.Lock()

    async def normalize(self, message_id: int) -> None:
        message = await self._db.read(inbox.table.get, message_id)
        if message is None or message.state != "pending":
            return
        with suppress(UnknownSession):
            content = await self._attempt(message, message.item.file) if message.item.file else Content()
            if message.item.more_coming:
                await asyncio.sleep(min(message.accepted_at + LINGER - time.time(), LINGER))
            await self._db.write(router.mark_ready, message, content)
            outcome = {"message_id": message.id, "kind": content.kind, "cause": content.error}
            log.info("item normalized", extra=outcome | {"seconds": round(time.time() - message.accepted_at, 3)})

    async def read_images_later(self, message_id: int) -> None:
        """For search, and for when history no longer shows the images."""
        if not self._background_ocr:
            return
        async with self._one_in_background:
            message = await self._db.read(inbox.table.get, message_id)
            if message is None or not message.content.needs_ocr:
                return
            if message.attempts >= GIVE_UP_AFTER:
                await self._db.write(_store_image_text, message, replace(message.content, image_text="", doubtful=True))
                return
            async with self._counted(message):
                await self._read_images(message, urgent=False)

    async def read_images(self, message: Message, urgent: bool) -> Message:
        """For a prompt that cannot show the images."""
        return await self._read_images(message, urgent=True) if urgent or not self._background_ocr else message

    async def _read_images(self, message: Message, *, urgent: bool) -> Message:
        content = await self._reader.read_images(message.content, urgent=urgent)
        await self._db.write(_store_image_text, message, content)
        return replace(message, content=content)

    async def _attempt(self, message: Message, file: Attachment) -> Content:
        if message.attempts >= GIVE_UP_AFTER:
            return Content(file.kind, error=f"reading it was interrupted {message.attempts} times")
        session, likely = await self._db.read(_surroundings, message)
        sender = (session.channel, message.item.sender.id or session.id)
        share = self._shares.setdefault(sender, asyncio.Semaphore(FILES_AT_ONCE_PER_SENDER))
        try:
            async with (
                asyncio.timeout(self._deadline),
                share,
                self._quarantine.slot(message.attempts),
                self._counted(message),
            ):
                return await self._read(session, message, file, likely)
        except TimeoutError:
            reason = f"it was not ready within {self._deadline:g} s"
        except (MediaError, TooLarge) as error:
            reason = str(error)
        except SpeechUnavailable as error:
            log.error("%s", error)
            reason = "speech recognition is unavailable at the moment"
        except (StoreError, UnknownSession):
            raise
        except Exception:
            log.exception("normalize failed", extra={"message_id": message.id})
            reason = "an internal error occurred"
        return Content(file.kind, file=None if file.source else file.identity, error=reason)

    async def _read(self, session: Session, message: Message, file: Attachment, likely: list[str]) -> Content:
        fetched = file.identity if file.source is None else await self._fetch(session, message, file)
        if isinstance(fetched, Content):
            return fetched
        return await self._reader.read(fetched, file.kind, likely, ocr=not self._sees.get(session.agent, True))

    async def _fetch(self, session: Session, message: Message, file: Attachment) -> str | Content:
        if (channel := self._channels.get((session.agent, session.channel))) is None:
            raise MediaError("its channel is no longer set up")
        try:
            return await retry(partial(channel.fetch, file, self._files), Outage, seconds=DOWNLOAD_SECONDS)
        except FileTooLarge as error:
            if channel.capabilities.sends_notices:
                text = self._notices.get("too_large", language_of(message), limit=error.megabytes)
                await self._db.write(
                    router.send_notice, session.full_key, message.item.address, text, unless_last=[text]
                )
            raise
        except StoreError:
            raise
        except Outage as error:
            raise MediaError(f"the download failed ({error})") from None

    @asynccontextmanager
    async def _counted(self, message: Message) -> AsyncIterator[None]:
        """Count the attempt first, so that a file which kills the process is not tried for ever."""
        try:
            await self._db.write(inbox.set_attempts, message.id, message.attempts + 1)
            yield
        except asyncio.CancelledError:
            with suppress(StoreError):  # A clean shutdown is not the file's fault.
                await self._db.write(inbox.set_attempts, message.id, message.attempts)
            raise


def _surroundings(tx: Tx, message: Message) -> tuple[Session, list[str]]:
    """The session, and the languages that its sender has used of late."""
    session = sessions.table.get(tx, message.session_id)
    if session is None:
        raise UnknownSession(message.session_id)
    recent = [each for each in inbox.newest(tx, session.id, 8) if each.item.sender == message.item.sender]
    return session, list(dict.fromkeys(filter(None, map(language_of, recent))))


def _store_image_text(tx: Tx, read: Message, content: Content) -> None:
    with suppress(UnknownSession), sessions.locked(tx, read.session_id):
        message = inbox.table.get(tx, read.id)
        if message and message.content.needs_ocr and message.content.images == content.images:
            inbox.revise(tx, message, message.item, content)
