"""Opens a transcriber at once and loads what it needs on first use, off the event loop."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from midrun.common.telemetry import disable_onnx_telemetry
from midrun.media.speech.interface import SpeechOptions, Transcriber, Transcript

if TYPE_CHECKING:
    from midrun.media.speech.notes import NoteReader


class LazyTranscriber:
    def __init__(self, options: SpeechOptions) -> None:
        self._options = options
        self._loading: asyncio.Task[NoteReader] | None = None

    async def load(self) -> None:
        await self._reader()

    async def transcribe(self, path: Path, likely: Sequence[str] = ()) -> Transcript:
        return await (await self._reader()).read(path, likely)

    async def check(self) -> str:
        return await (await self._reader()).check()

    async def close(self) -> None:
        loading, self._loading = self._loading, None
        # A load in progress is not waited for: it may be a download of many minutes.
        if loading and not loading.cancel() and not _failed(loading):
            await loading.result().close()

    async def _reader(self) -> "NoteReader":
        # A failed load is tried again by the next note: the network may be back.
        if self._loading is None or _failed(self._loading):
            self._loading = asyncio.create_task(asyncio.to_thread(_load, self._options), name="load speech")
        return await asyncio.shield(self._loading)


def open_transcriber(options: SpeechOptions) -> Transcriber:
    return LazyTranscriber(options)


def _failed(loading: "asyncio.Task[NoteReader]") -> bool:
    return loading.done() and (loading.cancelled() or loading.exception() is not None)


def _load(options: SpeechOptions) -> "NoteReader":
    disable_onnx_telemetry()
    from midrun.media.speech.notes import NoteReader

    if options.base_url:
        from midrun.media.speech.hosted import HostedEngine

        return NoteReader(HostedEngine(options))

    from midrun.media.speech.local import LocalEngine

    return NoteReader(LocalEngine(options))
