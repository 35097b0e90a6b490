"""Stored files. Only those that midrun made itself are shown in a browser; whatever was sent is only saved."""

import asyncio
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi import Path as InPath
from fastapi.responses import FileResponse

from midrun.media.errors import MediaError
from midrun.memory import copies, file_links
from midrun.memory.store import Store
from midrun.pages.bubbles import saved_name
from midrun.server.site import site_of

PLAYABLE = "copy:mp3"

_MADE_HERE = {".png": "image/png", ".jpg": "image/jpeg", ".mp3": "audio/mpeg"}
_INERT = {"Content-Security-Policy": "default-src 'none'; sandbox"}

StoredName = Annotated[str, InPath(pattern=r"^[0-9a-f]{64}(\.[a-z0-9]{3})?$", description="As a file's `url` has it.")]

router = APIRouter(prefix="/v1/files", tags=["Files"])


class ServedFiles:
    def image(self, stored: str) -> str:
        return f"{router.prefix}/{stored}"

    def audio(self, stored: str) -> str:
        return f"{router.prefix}/{stored}/audio"

    def original(self, stored: str, name: str) -> str:
        return f"{router.prefix}/{stored}" + (f"?{urlencode({'save_as': saved_name(name)})}" if name else "")


@router.get("/{name}", response_class=FileResponse)
async def get_file(
    request: Request, name: StoredName, save_as: Annotated[str, Query(description="The name to save it by.")] = ""
) -> FileResponse:
    """Get a file that a customer or an operator sent."""
    return await _response(site_of(request).pipeline.store, name, save_as)


@router.get("/{name}/audio", response_class=FileResponse)
async def get_audio(request: Request, name: StoredName) -> FileResponse:
    """Get the sound of a voice note or video as MP3, which every browser plays."""
    store = site_of(request).pipeline.store
    made_before = await store.db.read(copies.find, name, PLAYABLE)
    return await _response(store, made_before or await _make_playable(store, name))


async def _make_playable(store: Store, name: str) -> str:
    path = await _path(store, name)
    try:
        sound = await asyncio.to_thread(_as_mp3, path)
    except MediaError as error:
        raise HTTPException(415, f"The file cannot be played: {error}.") from None
    async with store.new_files() as files:
        await store.db.write(copies.keep, name, PLAYABLE, copy := await files.add_bytes(sound, ".mp3"))
    return copy


def _as_mp3(path: Path) -> bytes:
    from midrun.media.playback import to_mp3  # PyAV stays out of a server that plays nothing.

    return to_mp3(path)


async def _response(store: Store, name: str, save_as: str = "") -> FileResponse:
    path = await _path(store, name)
    if media_type := _MADE_HERE.get(path.suffix):
        return FileResponse(path, headers=_INERT, media_type=media_type)
    return FileResponse(path, headers=_INERT, media_type="application/octet-stream", filename=saved_name(save_as))


async def _path(store: Store, name: str) -> Path:
    if path := await stored_path(store, name):
        return path
    raise HTTPException(404, "There is no such file. It may have been erased.")


async def stored_path(store: Store, name: str) -> Path | None:
    """None unless a conversation has the file."""
    if not await store.db.read(file_links.is_linked, name):
        return None
    try:
        path = await store.files.path(name)
    except FileNotFoundError:
        return None
    return path if path.is_file() else None
