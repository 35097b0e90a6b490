"""Fetches a message's file from Telegram."""

import asyncio
from pathlib import Path

from telegram import Bot
from telegram.error import BadRequest, RetryAfter, TelegramError

from agent import router
from agent.notices import language_of
from intake.pipeline import Pipeline
from intake.telegram.bot import cause_of
from intake.telegram.outlet import retry_seconds
from media.errors import MediaError
from media.files import MAX_FILE_BYTES
from memory.files import chunks_of
from memory.sessions import Session
from memory.values import Attachment, Message, SessionKey

CLOUD_LIMIT_MB = 20
AT_ONCE = 16
"""The library holds each download in memory."""
PAUSES = (0.5, 1, 2, 4, 8, 15, 30)


class Downloads:
    def __init__(self, bot: Bot, pipeline: Pipeline) -> None:
        self._bot = bot
        self._pipeline = pipeline
        self._at_once = asyncio.Semaphore(AT_ONCE)

    async def fetch(self, session: Session, message: Message, file: Attachment) -> str:
        pauses = iter(PAUSES)
        while True:
            try:
                return await self._download(file.source or "")
            except TelegramError as error:
                cause = cause_of(error, self._bot)
                if "too big" in cause.lower():
                    await self._tell_too_large(session, message)
                    raise MediaError(
                        f"the file is larger than Telegram's limit for bots, {CLOUD_LIMIT_MB} MB"
                    ) from None
                is_final = isinstance(error, BadRequest) and "temporarily" not in cause.lower()
                if is_final or (pause := next(pauses, None)) is None:
                    raise MediaError(f"the download failed ({cause})") from None
                await asyncio.sleep(retry_seconds(error) if isinstance(error, RetryAfter) else pause)

    async def _download(self, file_id: str) -> str:
        files = self._pipeline.store.files
        async with self._at_once:
            file = await self._bot.get_file(file_id, read_timeout=60)
            if file.file_path and not file.file_path.startswith(("http://", "https://")):
                # A self-hosted Bot API server in local mode gives a path, to a file of up to 2 GB.
                return await files.add(chunks_of(Path(file.file_path)), MAX_FILE_BYTES)
            return await files.add_bytes(bytes(await file.download_as_bytearray(read_timeout=60)))

    async def _tell_too_large(self, session: Session, message: Message) -> None:
        text = self._pipeline.notices.get("too_large", language_of(message), limit=CLOUD_LIMIT_MB)
        key = SessionKey(session.agent, session.mode, session.channel, session.key)
        await self._pipeline.store.db.write(router.tell, key, message.item.address, text, unless_last=[text])
