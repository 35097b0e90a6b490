"""From a stored file to content: voice to text, photos to attachments, documents to text."""

import asyncio
import hashlib
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from midrun.media import tesseract
from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.images import Picture, prepare_image
from midrun.media.kinds import detect
from midrun.media.ocr import ImageText, read_text
from midrun.media.size_limits import MAX_FILE_BYTES, read_head
from midrun.media.speech import SpeechOptions, Transcriber, Transcript
from midrun.memory import reading_cache
from midrun.memory.database import Database
from midrun.memory.file_store import Files, TooLarge, chunks_of
from midrun.memory.table import dump, load
from midrun.memory.values import Content, Kind

T = TypeVar("T")


class SpeechUnavailable(Exception):
    """The speech model does not load. That is the set-up's fault, and not the file's."""


class Reader:
    def __init__(
        self, files: Files, cache: Callable[[], Database], transcriber: Transcriber, speech: SpeechOptions
    ) -> None:
        """`cache` gives the database that keeps transcripts and image texts. It is not called until one is needed."""
        self.transcriber = transcriber
        self._files = files
        self._cache = cache
        self._speech_recipe = "speech:" + hashlib.sha256(repr(speech).encode()).hexdigest()[:16]
        self._in_progress: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._threads = ThreadPoolExecutor(os.cpu_count(), "media")
        self._background = ThreadPoolExecutor(1, "ocr", initializer=_lower_priority)

    async def read(self, name: str, expected: Kind = "file", likely: Sequence[str] = (), ocr: bool = False) -> Content:
        """A file that cannot be read gives content with an error. Raises SpeechUnavailable."""
        content = Content(expected, file=name)
        try:
            path = await self._files.path(name)
            content = replace(content, kind=await asyncio.to_thread(detect, path))
            if content.kind == "voice":
                heard = await self._once(name, self._speech_recipe, Transcript, lambda: self._transcribe(path, likely))
                return replace(
                    content,
                    text=heard.text,
                    language=heard.language,
                    seconds=heard.seconds,
                    doubtful=heard.doubtful,
                )
            text, pictures = await _in(self._threads, lambda: _look_at(path, content.kind))
        except MediaError as error:
            return replace(content, error=str(error))
        images = [await self._files.add_bytes(each.data, _suffix(each)) for each in pictures]
        content = replace(content, text=text, images=tuple(images))
        return await self.read_images(content) if ocr and content.needs_ocr else content

    async def store(self, path: Path) -> str:
        """Copy a file into the store, and return its name there. Raises MediaError."""
        await asyncio.to_thread(read_head, path, 1)  # Refuses what is missing or too large before any copying.
        try:
            return await self._files.add(chunks_of(path), MAX_FILE_BYTES)
        except TooLarge as error:
            raise MediaError(str(error)) from None

    async def read_path(self, path: Path, expected: Kind = "file", ocr: bool = False) -> Content:
        try:
            return await self.read(await self.store(path), expected, ocr=ocr)
        except MediaError as error:
            return Content(expected, error=str(error))

    async def read_images(self, content: Content, *, urgent: bool = True) -> Content:
        paths = [await self._files.path(name) for name in content.images]
        threads = self._threads if urgent else self._background
        recipe = f"ocr:{await asyncio.to_thread(tesseract.languages)}"  # Installing Tesseract changes the text.
        try:
            # A reply must not wait behind the same file in the background queue.
            found = await self._once(
                content.file or content.images[0],
                recipe,
                ImageText,
                lambda: _in(threads, lambda: read_text(paths)),
                urgent,
            )
        except MediaError:
            found = ImageText("", legible=False)
        return replace(content, image_text=found.text, doubtful=not found.legible)

    async def close(self) -> None:
        await self.transcriber.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._background.shutdown(wait=False, cancel_futures=True)

    async def _transcribe(self, path: Path, likely: Sequence[str]) -> Transcript:
        try:
            await self.transcriber.load()
        except MediaError as error:
            raise SpeechUnavailable(f"{error}; check the [speech] settings") from None
        return await self.transcriber.transcribe(path, likely)

    async def _once(
        self, name: str, recipe: str, cls: type[T], work: Callable[[], Awaitable[T]], urgent: bool = True
    ) -> T:
        async with self._in_progress.setdefault((name, f"{recipe}:{urgent}"), asyncio.Lock()):
            if known := await self._cache().read(reading_cache.get, name, recipe):
                return load(cls, known)
            result = await work()
            await self._cache().write(reading_cache.put, name, recipe, dump(result))
            return result


def _look_at(path: Path, kind: Kind) -> tuple[str, list[Picture]]:
    if kind == "image":
        return "", prepare_image(path)
    document = read_document(path)
    return document.text, document.pages


def _suffix(picture: Picture) -> str:
    return ".png" if picture.mime == "image/png" else ".jpg"


async def _in(threads: Executor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, work)


def _lower_priority() -> None:
    if sys.platform == "linux":  # Elsewhere it would slow the whole process, and not this thread alone.
        os.nice(19)
