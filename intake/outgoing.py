"""Fits a reply to its channel: too many buttons become a numbered list, and a picture it cannot show, a file."""

import asyncio
from dataclasses import replace
from pathlib import Path

import filetype

from midrun.intake.channel import Capabilities, Outgoing, OutgoingFile, Refused
from midrun.memory.file_store import Files
from midrun.memory.outbox import Reply


async def fit_to_channel(reply: Reply, capabilities: Capabilities, files: Files) -> Outgoing:
    """Raises Refused."""
    buttons = reply.body.buttons
    if len(buttons) > capabilities.buttons or any(len(label) > capabilities.button_chars for label in buttons):
        reply = replace(reply, body=reply.body.with_buttons_as_list())
    fitted = [
        await asyncio.to_thread(_fit_file, file.name or "file", await files.path(file.identity), capabilities)
        for file in reply.body.files
    ]
    return Outgoing(reply, fitted)


def _fit_file(name: str, path: Path, capabilities: Capabilities) -> OutgoingFile:
    try:
        size, mime = path.stat().st_size, filetype.guess_mime(path)
    except FileNotFoundError:
        raise Refused("its file is no longer stored") from None
    if size > capabilities.file_bytes:
        raise Refused(f"its file is larger than the channel's limit, {capabilities.file_bytes / 1e6:.0f} MB")
    return OutgoingFile(
        name, path, is_picture=mime in capabilities.picture_types and size <= capabilities.picture_bytes
    )
