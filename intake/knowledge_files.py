"""The text of a knowledge file, in any format that a customer could send."""

import asyncio
import hashlib
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import anyio

from midrun.agent.knowledge.folder import Reading, Skipped
from midrun.common.redaction import redacted
from midrun.common.trouble import Outage, OwnFault
from midrun.media.child import run_in_child
from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.formats.extract import as_file
from midrun.media.images import Picture, prepare_image
from midrun.media.kinds import Format, detect_format
from midrun.media.ocr import read_text
from midrun.media.speech import Transcriber
from midrun.memory.knowledge_cache import KnowledgeCache

MAX_CHARS = 5_000_000
MAX_PICTURES = 50
# Keys, settings, logs and programs are plain text too, and must not reach a customer. So here the name decides.
TEXT_SUFFIXES = (
    *(".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc", ".html", ".htm", ".eml"),
    *(".csv", ".tsv", ".json", ".xml", ".yaml", ".yml"),
)

_abandoned_at_a_stop = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)  # A long scan takes minutes.
_RECIPE = "text-v1"
# What the readers say about a file, on lines of their own.
_LOSS = re.compile(r"^\[((?:cut|could not be read|its sound is not transcribed):.*)\]$", re.MULTILINE)
_REMARK = re.compile(
    r"^\[(?:(?:page \d+ (?:is|has) )?pictures? \d|a picture|an icon|small pictures).*\]$", re.MULTILINE
)


class KnowledgeFiles:
    def __init__(self, cache: KnowledgeCache, transcriber: Transcriber | None, secrets: Collection[str]) -> None:
        """Without a transcriber, only those recordings are read that have been heard before."""
        self._cache = cache
        self._transcriber = transcriber
        self._secrets = secrets

    async def read(self, path: Path) -> Reading:
        """Raises Outage."""
        try:
            if not path.stat().st_size:
                return Reading(skipped=Skipped("it is empty"))
            found = await asyncio.to_thread(detect_format, path)
            if found != "text":
                text = await self._once(path, found)
            elif path.suffix.lower() in TEXT_SUFFIXES:
                text = (await asyncio.to_thread(read_document, path, MAX_CHARS)).text
            else:
                return Reading(skipped=Skipped(f"plain text is read only as {', '.join(TEXT_SUFFIXES)}"))
        except (MediaError, OwnFault, OSError) as error:
            return Reading(skipped=Skipped(str(error), is_fault=True))
        if text is None:
            return Reading(skipped=Skipped("it is a recording, and is transcribed when the agent starts"))
        return await asyncio.to_thread(self._without_notes, text)

    def _without_notes(self, text: str) -> Reading:
        losses = "; ".join(dict.fromkeys(_LOSS.findall(text)))
        if not (text := redacted(_REMARK.sub("", _LOSS.sub("", text)), self._secrets).strip()):
            return Reading(skipped=Skipped(losses or "no text was found in it"))
        return Reading(text, Skipped(losses, is_partial=True) if losses else None)

    async def _once(self, path: Path, found: Format) -> str | None:
        digest = await asyncio.to_thread(_digest, path)
        if kept := await asyncio.to_thread(self._cache.get, _RECIPE, [digest]):
            return kept[digest].decode()
        text = await self._hear(path) if found == "voice" else await _abandoned_at_a_stop(_see, path, found)
        # A file that was still being written must not leave its text under the hash of what it was before.
        if text is not None and digest == await asyncio.to_thread(_digest, path):
            await asyncio.to_thread(self._cache.put, _RECIPE, {digest: text.encode(errors="replace")})
        return text

    async def _hear(self, path: Path) -> str | None:
        from midrun.media.video import read_frames, tracks_of  # PyAV is slow to import.

        if not self._transcriber:
            return None
        tracks, texts = await asyncio.to_thread(tracks_of, path), []
        if tracks.has_sound or not tracks.has_picture:
            try:
                await self._transcriber.load()
            except MediaError as error:  # That is the set-up's fault, and not the file's.
                raise Outage(str(error)) from None
            texts.append((await self._transcriber.transcribe(path)).text)
        if tracks.has_picture:
            texts.append(await _abandoned_at_a_stop(lambda: _text_in(read_frames(path).pictures)))
        return "\n\n".join(texts)


def _see(path: Path, found: Format) -> str:
    if found == "image":
        return _text_in(prepare_image(path))
    document = read_document(path, MAX_CHARS, MAX_PICTURES)
    return f"{document.text}\n\n{_text_in(document.pictures)}"


def _text_in(pictures: Sequence[Picture]) -> str:
    """In a process of its own, which gives the memory of the OCR models back."""
    return run_in_child(partial(_read_pictures, pictures), "picture", limited=False) if pictures else ""


def _read_pictures(pictures: Sequence[Picture]) -> str:
    texts = []
    for picture in pictures:
        with as_file(picture.data) as path:
            found = read_text([path])
        texts.append(found.text if found.legible else "[could not be read: the text of a picture is not legible]")
    return "\n\n".join(texts)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
