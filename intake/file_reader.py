"""From a stored file to content: voice to text, photos and videos to pictures, documents to text."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from midrun.common.breaker import Breaker
from midrun.common.cores import usable_cores
from midrun.common.fair_threads import FairThreads
from midrun.common.retry import retry
from midrun.common.trouble import Outage, OwnFault
from midrun.common.work_clock import queued, waiting
from midrun.media import tesseract
from midrun.media.barcodes import Barcodes
from midrun.media.child import run_in_child
from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.images import Picture, prepare_image
from midrun.media.kinds import detect
from midrun.media.ocr import ImageText, read_text
from midrun.media.size_limits import MAX_FILE_BYTES, read_head
from midrun.media.speech import SpeechOptions, Transcriber, Transcript
from midrun.memory import reading_cache
from midrun.memory.database import Database, Tx
from midrun.memory.file_store import Files, TooLarge, chunks_of
from midrun.memory.table import dump, load
from midrun.memory.values import Content, Kind

T = TypeVar("T")


RETRIES_WHILE_WAITED_FOR = 2


@dataclass(frozen=True)
class Cache:
    """Where transcripts and image texts are kept."""

    open: Callable[[], Database]
    """It is not called until one is needed."""
    put: Callable[[Tx, str, str, str], None] = reading_cache.put


class Reader:
    def __init__(
        self, files: Files, cache: Cache, transcriber: Transcriber, speech: SpeechOptions, breaker: Breaker
    ) -> None:
        self.transcriber = transcriber
        self._files = files
        self._cache = cache
        self._speech_breaker = breaker
        self._speech_recipe = f"speech:{_digest(speech)}"
        self._in_progress: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        # Apart, so that a photo never waits for a thread behind slow work of another kind.
        self._threads = {kind: FairThreads(usable_cores(), kind) for kind in ("image", "document", "video", "ocr")}
        self._threads["background"] = FairThreads(1, "background-ocr", niceness=19)

    async def read(
        self,
        name: str,
        expected: Kind = "file",
        likely: Sequence[str] = (),
        ocr: bool = False,
        into: Files | None = None,
    ) -> Content:
        """A file that cannot be read gives content with an error. Pictures are stored `into`. Raises Outage."""
        content = Content(expected, file=name)
        try:
            path = await self._files.path(name)
            content = replace(content, kind=await asyncio.to_thread(detect, path))
            if content.kind == "voice":
                content, pictures = await self._read_recording(content, path, likely)
            else:
                content, pictures = await self._threads[content.kind].run(lambda _: _open_file(content, path))
        except (MediaError, OwnFault) as error:
            return replace(content, error=str(error))
        images = [await (into or self._files).add_bytes(each.data, each.suffix) for each in pictures]
        content = replace(content, images=tuple(images))
        return await self.read_images(content) if ocr and content.needs_ocr else content

    async def store(self, path: Path, into: Files | None = None) -> str:
        """Copy a file into the store, and return its name there. Raises MediaError."""
        await asyncio.to_thread(read_head, path, 1)  # Refuses what is missing or too large before any copying.
        try:
            return await (into or self._files).add(chunks_of(path), MAX_FILE_BYTES)
        except TooLarge as error:
            raise MediaError(str(error)) from None

    async def read_path(self, path: Path, expected: Kind = "file", ocr: bool = False) -> Content:
        """For a command, which does not wait an outage out. Raises Outage."""
        try:
            read = partial(self.read, await self.store(path), expected, ocr=ocr)
            return await retry(read, Outage, retries=RETRIES_WHILE_WAITED_FOR)
        except MediaError as error:
            return Content(expected, error=str(error))

    async def read_images(self, content: Content, *, urgent: bool = True) -> Content:
        paths = [await self._files.path(name) for name in content.images]
        threads = self._threads["ocr" if urgent else "background"]
        # A thread of low priority would keep the interpreter's lock while it waits for a core, and stall the server.
        read: Callable[[], ImageText] = partial(read_text, paths)
        if not urgent:
            read = partial(run_in_child, read, "picture", limited=False)
        # Installing Tesseract changes the text, and a newer midrun may take other pictures from the same file.
        recipe = f"ocr:{await asyncio.to_thread(tesseract.languages)}:{_digest(content.images)}"
        try:
            # A reply must not wait behind the same file in the background queue.
            found = await self._once(
                content.file or content.images[0],
                recipe,
                ImageText,
                lambda: threads.run(lambda _: read()),
                urgent,
            )
        except MediaError:
            found = ImageText(content.image_text or "", legible=bool(content.image_text), is_whole=False)
        doubtful = content.doubtful if content.kind == "voice" else not found.legible  # A video's is its transcript's.
        return replace(content, image_text=found.text, doubtful=doubtful, partly_unread=not found.is_whole)

    async def close(self) -> None:
        await self.transcriber.close()
        for threads in self._threads.values():
            await threads.close(wait=False)

    async def _read_recording(
        self, content: Content, path: Path, likely: Sequence[str]
    ) -> tuple[Content, list[Picture]]:
        """A video's sound and its picture each count without the other."""
        from midrun.media.video import read_frames, tracks_of  # PyAV stays out of a server that gets only text.

        tracks = await asyncio.to_thread(tracks_of, path)
        if not tracks.has_picture:
            return await self._hear(content, path, likely), []
        notes = [] if tracks.has_sound else ["it has no sound"]
        if tracks.has_sound:
            try:
                content = await self._hear(content, path, likely)
            except (MediaError, OwnFault) as error:
                notes.append(f"its sound could not be read: {error}")
        try:
            frames = await self._threads["video"].run(lambda _: read_frames(path))
        except MediaError as error:
            if notes:
                raise
            return replace(content, notes=(f"its picture could not be read: {error}",)), []
        notes.append(frames.note)
        return replace(content, seconds=frames.seconds, codes=frames.codes, notes=tuple(notes)), frames.pictures

    async def _hear(self, content: Content, path: Path, likely: Sequence[str]) -> Content:
        name = content.file or path.name
        heard = await self._once(name, self._speech_recipe, Transcript, lambda: self._transcribe(path, likely))
        return replace(
            content, text=heard.text, language=heard.language, seconds=heard.seconds, doubtful=heard.doubtful
        )

    async def _transcribe(self, path: Path, likely: Sequence[str]) -> Transcript:
        async def attempt() -> Transcript:
            try:
                with waiting():
                    await self.transcriber.load()
            except MediaError as error:  # That is the set-up's fault, and not the file's.
                raise Outage(f"{error}; check the [speech] settings", needs_person=True) from None
            return await self.transcriber.transcribe(path, likely)

        # Silence is never sent to a service, and so shows nothing about it.
        neutral = self.transcriber.check
        return await self._speech_breaker.call(
            path.name, attempt, neutral=neutral, proves=lambda heard: bool(heard.text)
        )

    async def _once(
        self, name: str, recipe: str, cls: type[T], work: Callable[[], Awaitable[T]], urgent: bool = True
    ) -> T:
        async with queued(self._in_progress.setdefault((name, f"{recipe}:{urgent}"), asyncio.Lock())):
            if known := await self._cache.open().read(reading_cache.get, name, recipe):
                return load(cls, known)
            result = await work()
            await self._cache.open().write(self._cache.put, name, recipe, dump(result))
            return result


def _open_file(content: Content, path: Path) -> tuple[Content, list[Picture]]:
    if content.kind == "image":
        barcodes = Barcodes()
        pictures = prepare_image(path, barcodes.scan)
        return replace(content, codes=barcodes.lines), pictures
    document = read_document(path)
    return replace(content, text=document.text, codes=document.codes), document.pictures


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
