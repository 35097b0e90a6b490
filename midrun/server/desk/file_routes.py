"""Stored files. Only those that midrun made itself are shown in a browser; whatever was sent is only saved."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import filetype
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from filetype.types import AUDIO, IMAGE, VIDEO

from midrun.media.errors import MediaError
from midrun.memory import copies, file_links
from midrun.memory.store import Store
from midrun.pages.bubbles import saved_name
from midrun.server.site import site_of

PLAYABLE, VIEWABLE = "copy:mp3", "copy:picture"

_MADE_HERE = {".png": "image/png", ".jpg": "image/jpeg", ".mp3": "audio/mpeg"}
_HARMLESS = {"pdf", *(kind.extension for kind in (*IMAGE, *AUDIO, *VIDEO))}
_INERT = {"Content-Security-Policy": "default-src 'none'; sandbox"}

StoredName = Annotated[str, InPath(pattern=r"^[0-9a-f]{64}(\.[a-z0-9]{3})?$", description="As a file's `url` has it.")]

router = APIRouter(prefix="/v1/files", tags=["Files"])


@dataclass(frozen=True)
class ServedFiles:
    root: str = ""

    def image(self, stored: str) -> str:
        return f"{self.root}{router.prefix}/{stored}" + ("" if Path(stored).suffix else "/picture")

    def audio(self, stored: str) -> str:
        return f"{self.root}{router.prefix}/{stored}/audio"

    def original(self, stored: str, name: str) -> str:
        return f"{self.root}{router.prefix}/{stored}" + (f"?{urlencode({'save_as': saved_name(name)})}" if name else "")


@router.get("/{name}", response_class=FileResponse)
async def get_file(
    request: Request, name: StoredName, save_as: Annotated[str, Query(description="The name to save it by.")] = ""
) -> FileResponse:
    """Get a file that a customer or an operator sent."""
    return await _response(site_of(request).pipeline.store, name, save_as)


@router.get("/{name}/audio", response_class=FileResponse)
async def get_audio(request: Request, name: StoredName) -> FileResponse:
    """Get the sound of a voice note or video as MP3, which every browser plays."""
    return await _copy(site_of(request).pipeline.store, name, PLAYABLE, _as_mp3)


@router.get("/{name}/picture", response_class=FileResponse)
async def get_picture(request: Request, name: StoredName) -> FileResponse:
    """Get an image as PNG or JPEG, at a size for the screen."""
    return await _copy(site_of(request).pipeline.store, name, VIEWABLE, _as_picture)


async def _copy(store: Store, name: str, recipe: str, convert: Callable[[Path], tuple[bytes, str]]) -> FileResponse:
    """It is made at the first request, and kept."""
    if not (copy := await store.db.read(copies.find, name, recipe)):
        try:
            made = await asyncio.to_thread(convert, await _path(store, name))
        except MediaError as error:
            raise HTTPException(415, f"The file cannot be shown or played: {error}.") from None
        async with store.new_files() as files:
            await store.db.write(copies.keep, name, recipe, copy := await files.add_bytes(*made))
    return await _response(store, copy)


def _as_mp3(path: Path) -> tuple[bytes, str]:
    from midrun.media.playback import to_mp3  # PyAV stays out of a server that plays nothing.

    return to_mp3(path), ".mp3"


def _as_picture(path: Path) -> tuple[bytes, str]:
    from midrun.media.images import prepare_image  # And so does Pillow.

    picture = prepare_image(path)[0]
    return picture.data, picture.suffix


async def _response(store: Store, name: str, save_as: str = "") -> FileResponse:
    path = await _path(store, name)
    if media_type := _MADE_HERE.get(path.suffix):
        return FileResponse(path, headers=_INERT, media_type=media_type)
    filename = saved_name(save_as)
    if "." not in filename and (suffix := filetype.guess_extension(path)) in _HARMLESS:
        filename = f"{filename}.{suffix}"  # A voice note or a photo comes without a name.
    return FileResponse(path, headers=_INERT, media_type="application/octet-stream", filename=filename)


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
