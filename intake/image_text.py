"""Reads the text in a message's images: in the background for search, and at once for a prompt that needs it."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from midrun.agent.crash_loops import GIVE_UP_AFTER, counted_attempt
from midrun.common.fair_threads import working_for
from midrun.intake.file_reader import Reader
from midrun.media.ocr import UNREAD
from midrun.memory import inbox, sessions
from midrun.memory.database import Database, Tx
from midrun.memory.sessions import UnknownSession
from midrun.memory.values import Content, Message


class ImageTexts:
    def __init__(self, db: Database, reader: Reader, *, in_background: bool) -> None:
        self._db = db
        self._reader = reader
        self._in_background = in_background
        self._one_in_background = asyncio.Lock()

    async def read_later(self, message_id: int) -> None:
        """For search, and for when history no longer shows the images."""
        if not self._in_background:
            return
        async with self._one_in_background:
            message = await self._db.read(inbox.table.get, message_id)
            if message is None or not message.content.needs_ocr:
                return
            if message.attempts >= GIVE_UP_AFTER:
                await self._db.write(_store, message, _given_up(message.content))
                return
            async with counted_attempt(self._db, message):
                await self._read(message, urgent=False)

    async def read_for_prompt(self, message: Message, urgent: bool) -> Message:
        """For a prompt that cannot show the images."""
        return await self._read(message, urgent=True) if urgent or not self._in_background else message

    async def _read(self, message: Message, *, urgent: bool) -> Message:
        with working_for(message.session_id):
            content = await self._reader.read_images(message.content, urgent=urgent)
        if content != message.content:
            await self._db.write(_store, message, content)
        return replace(message, content=content)


def _given_up(content: Content) -> Content:
    """A video's `doubtful` is about its transcript."""
    return replace(content, image_text=UNREAD) if content.is_video else replace(content, image_text="", doubtful=True)


def _store(tx: Tx, read: Message, content: Content) -> None:
    with suppress(UnknownSession), sessions.locked(tx, read.session_id):
        message = inbox.table.get(tx, read.id)
        if message and message.content == read.content:
            inbox.revise(tx, message, message.item, content)
