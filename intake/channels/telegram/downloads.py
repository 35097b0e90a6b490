"""Fetches a message's file from Telegram."""

import asyncio
from pathlib import Path

from telegram import Bot
from telegram.error import BadRequest, InvalidToken, TelegramError

from midrun.common.trouble import Outage
from midrun.common.work_clock import queued
from midrun.intake.channel import FileTooLarge
from midrun.intake.channels.telegram.bot import cause_of, is_from_proxy, outage_of
from midrun.media.errors import MediaError
from midrun.media.size_limits import MAX_FILE_BYTES
from midrun.memory.file_store import Files, chunks_of

CLOUD_LIMIT_MB = 20
AT_ONCE = 16
"""The library holds each download in memory."""
OTHER_FILE_SYSTEM = "the Bot API server keeps it on another file system; mount its folder for midrun at the same path"


class Downloads:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._at_once = asyncio.Semaphore(AT_ONCE)

    async def fetch(self, file_id: str, files: Files) -> str:
        try:
            async with queued(self._at_once):
                return await self._download(file_id, files)
        except TelegramError as error:
            cause = cause_of(error, self._bot)
            if "too big" in cause.lower():
                raise FileTooLarge(CLOUD_LIMIT_MB) from None
            if isinstance(error, BadRequest) and "temporarily" in cause.lower():
                raise Outage(f"Telegram failed: {cause}") from None
            if isinstance(error, BadRequest) and not is_from_proxy(error):
                raise MediaError(f"the download failed ({cause})") from None
            raise outage_of(error, self._bot) from None

    async def _download(self, file_id: str, files: Files) -> str:
        file = await self._bot.get_file(file_id, read_timeout=60)
        path = file.file_path or ""
        if path and not path.startswith(("http://", "https://")):
            # A self-hosted Bot API server in local mode gives a path, to a file of up to 2 GB.
            return await files.add(chunks_of(Path(path)), MAX_FILE_BYTES)
        try:
            return await files.add_bytes(bytes(await file.download_as_bytearray(read_timeout=60)))
        except InvalidToken:  # The library's name for any 404.
            if path.startswith(
                f"{self._bot.base_file_url}//"
            ):  # It took a path that it could not find for a URL's end.
                raise MediaError(OTHER_FILE_SYSTEM) from None
            raise Outage("Telegram's file server answered HTTP 404") from None
