"""A conversation as a zip that `midrun replay` plays: a JSON Lines recording with its media."""

import asyncio
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from midrun.common.json_lines import json_line
from midrun.common.redaction import without_secret_keys
from midrun.memory.file_store import CHUNK_BYTES
from midrun.memory.outbox import Reply
from midrun.memory.store import Store
from midrun.memory.values import Message
from midrun.memory.views import Conversation
from midrun.pages.bubbles import saved_name
from midrun.pages.render import iso_time
from midrun.server.desk.file_routes import stored_path

RECORDING = "conversation.jsonl"
RECORDED_AGENT = "Agent (as recorded)"


async def packed(store: Store, conversation: Conversation) -> Iterator[bytes]:
    media = {}
    for message in conversation.messages:
        if message.stored_file and (path := await stored_path(store, message.stored_file)):
            media[_media_name(message)] = path
    return _chunks(await asyncio.to_thread(_zipped, conversation, media))


def _zipped(conversation: Conversation, media: dict[str, Path]) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115  It has no name, and is gone once `_chunks` closes it.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(RECORDING, "".join(map(json_line, _lines(conversation))), zipfile.ZIP_DEFLATED)
        for name, path in media.items():
            archive.write(path, name)
    file.seek(0)
    return file


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _lines(conversation: Conversation) -> Iterator[dict[str, Any]]:
    """The agent's answers are the team's lines: a replay shows them beside its own, and later turns see them."""
    messages = [message for message in conversation.messages if message.item.role != "system"]
    answers = [each for each in conversation.replies if each.body.kind == "answer" and each.state != "cancelled"]
    # What `reply_to` calls a line, and that line's id here.
    ids = {str(reply.number): _reply_id(reply) for reply in answers} | {each.ref: each.ref for each in messages}
    timed = [(each.accepted_at, _of_message(each, ids)) for each in messages]
    timed += [
        (each.created_at, {"id": _reply_id(each), "from": RECORDED_AGENT, "role": "team", "text": each.body.text})
        for each in answers
    ]
    for at, line in sorted(timed, key=lambda pair: pair[0]):
        yield {"session": conversation.session.key, "agent": conversation.session.agent, "at": iso_time(at)} | line


def _of_message(message: Message, ids: dict[str, str]) -> dict[str, Any]:
    item = message.item
    optional = {
        "from": item.sender.name or item.sender.id,
        "sender_id": item.sender.id,
        "context": without_secret_keys(item.context),
        "command": item.command,
        "press": item.press and item.text,
        "file": item.file and _media_name(message),
        "reply_to": item.reply_to and ids.get(item.reply_to, item.reply_to),
        "edits": item.edits and message.ref,
    }
    line = {"id": item.id if item.edits else message.ref, "role": item.role}
    line |= {} if item.command or item.press else {"text": item.text}
    return line | {name: value for name, value in optional.items() if value}


def _reply_id(reply: Reply) -> str:
    return f"answer:{reply.id}"


def _media_name(message: Message) -> str:
    """Each file has a folder to itself, so that it keeps the name that the model was told."""
    name = message.item.file.name if message.item.file else ""
    return f"media/{message.id}/{saved_name(name or message.content.kind)}"
