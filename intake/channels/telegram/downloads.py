"""Fetches a message's file from Telegram."""

import asyncio
from pathlib import Path

from telegram import Bot
from telegram.error import BadRequest, TelegramError

from midrun.intake.channel import FileTooLarge
from midrun.intake.channels.telegram.bot import cause_of, outage_of
from midrun.media.errors import MediaError
from midrun.media.size_limits import MAX_FILE_BYTES
from midrun.memory.file_store import Files, chunks_of

CLOUD_LIMIT_MB = 20
AT_ONCE = 16
"""The library holds each download in memory."""


class Downloads:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._at_once = asyncio.Semaphore(AT_ONCE)

    async def fetch(self, file_id: str, files: Files) -> str:
        try:
            async with self._at_once:
                return await self._download(file_id, files)
        except TelegramError as error:
            cause = cause_of(error, self._bot)
            if "too big" in cause.lower():
                raise FileTooLarge(CLOUD_LIMIT_MB) from None
            if isinstance(error, BadRequest) and "temporarily" not in cause.lower():
                raise MediaError(f"the download failed ({cause})") from None
            raise outage_of(error, self._bot) from None

    async def _download(self, file_id: str, files: Files) -> str:
        file = await self._bot.get_file(file_id, read_timeout=60)
        if file.file_path and not file.file_path.startswith(("http://", "https://")):
            # A self-hosted Bot API server in local mode gives a path, to a file of up to 2 GB.
            return await files.add(chunks_of(Path(file.file_path)), MAX_FILE_BYTES)
        return await files.add_bytes(bytes(await file.download_as_bytearray(read_timeout=60)))
