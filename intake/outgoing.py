"""Fits a reply to its channel: too many buttons become a numbered list, and a picture it cannot show, a file."""

import asyncio
from dataclasses import replace
from pathlib import Path

import filetype

from midrun.intake.channel import Capabilities, Outgoing, OutgoingFile, Refused
from midrun.memory.file_store import Files
from midrun.memory.outbox import Reply


async def fit_to_channel(reply: Reply, capabilities: Capabilities, files: Files, *, is_late: bool = False) -> Outgoing:
    """`is_late`: the channel's reply window has closed. Raises Refused."""
    if is_late and (reply.parts_sent or not capabilities.sends_late):
        hours = (capabilities.reply_window or 0) / 3600
        raise Refused(f"the customer has not written for {hours:g} hours, and the channel takes no reply until they do")
    buttons = reply.body.buttons
    if len(buttons) > capabilities.buttons or any(len(label) > capabilities.button_chars for label in buttons):
        reply = replace(reply, body=reply.body.with_buttons_as_list())
    fitted = [
        await asyncio.to_thread(_fit_file, file.name or "file", await files.path(file.identity), capabilities)
        for file in reply.body.files
    ]
    return Outgoing(reply, fitted, is_late)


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
