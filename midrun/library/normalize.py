"""`midrun.normalize`: the intake stage by itself."""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from midrun import wiring
from midrun.common.trouble import Outage
from midrun.config import load_settings
from midrun.intake.file_reader import Reader
from midrun.media.errors import MediaError
from midrun.memory.store import Store
from midrun.settings import Settings
from midrun.values import File, Normalized

_Opened = tuple[Store, Reader]
_readers: dict[
    tuple[asyncio.AbstractEventLoop, str], tuple[AsyncGenerator[_Opened, None], asyncio.Future[_Opened]]
] = {}


async def normalize(
    source: File | bytes | str | os.PathLike[str],
    *,
    ocr: bool = True,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Normalized:
    """Voice to text, documents to text, photos and videos to pictures for a model. Nothing is kept.

    A file that cannot be read gives an `error`. Raises UserError for a path that is not there, or a wrong setting.
    """
    file = source if isinstance(source, File) else File(source)
    store, reader = await _reader_for(config, settings)
    async with store.new_files() as files:
        try:
            name = await reader.store(file.path, files) if file.path else await files.add_bytes(file.read())
            content = await reader.read(name, ocr=ocr, into=files)
        except (MediaError, Outage) as error:
            return Normalized("voice" if isinstance(error, Outage) else "file", "", None, [], str(error))
        images = [File(await files.read(each), f"picture{Path(each).suffix}") for each in content.images]
    return Normalized(content.kind, content.words, content.language, images, content.error)


async def _reader_for(config: str | os.PathLike[str] | None, overrides: dict[str, Any]) -> _Opened:
    """One for each event loop and set of settings, so that a speech model is loaded once."""
    key = (asyncio.get_running_loop(), repr((config, overrides)))
    if key not in _readers:
        kept = _kept_open(load_settings(Path(config) if config else None, overrides), key)
        _readers[key] = (kept, asyncio.ensure_future(anext(kept)))
    return await asyncio.shield(_readers[key][1])


async def _kept_open(settings: Settings, key: tuple[asyncio.AbstractEventLoop, str]) -> AsyncGenerator[_Opened, None]:
    """A generator, because an event loop closes its generators when it ends."""
    try:
        with tempfile.TemporaryDirectory(prefix="midrun-") as folder:
            async with (
                Store.scratch(Path(folder)) as store,
                wiring.open_reader(settings, store.files, store.db) as reader,
            ):
                yield store, reader
    finally:
        del _readers[key]
