"""What a visitor is shown of their conversation. Runs, tools, flags and the causes of errors stay inside."""

import mimetypes
import re
from typing import Any

from midrun.intake.channels.website.formatting import pieces_of
from midrun.memory import inbox, outbox, sessions, transcripts
from midrun.memory.database import Tx
from midrun.memory.outbox import Reply
from midrun.memory.transcripts import Before, Page
from midrun.memory.values import Attachment, Message, SessionKey

PAGE_SIZE = 50

_SIDES = {"operator": "team"}


def read(tx: Tx, key: SessionKey, before: Before) -> tuple[Page, dict[str, bool]]:
    """A page, and who is at work on the conversation."""
    if (session := sessions.find(tx, key)) is None:
        return Page([], None), {"person": False, "working": False}
    has_person = session.held_by is not None
    state = {"person": has_person, "working": not has_person and sessions.is_busy(tx, session.id)}
    return transcripts.page(tx, session, key.key, before, PAGE_SIZE), state


def record(page: Page) -> dict[str, Any]:
    entries = [_of_reply(each) if isinstance(each, Reply) else _of_message(each) for each in page.entries]
    return {"entries": entries, "earlier": page.earlier and f"{page.earlier.message}-{page.earlier.reply}"}


def find_file(tx: Tx, key: SessionKey, file_key: str) -> Attachment | None:
    """Only a file that the visitor sent, or that was sent to them."""
    if (session := sessions.find(tx, key)) is None:
        return None
    if match := re.fullmatch(r"reply\.([0-9]{1,9})\.([0-9]{1,3})", file_key):
        reply = outbox.by_number(tx, session, key.key, int(match[1]))
        return next(iter(reply.body.files[int(match[2]) :]), None) if reply and reply.state != "cancelled" else None
    message = inbox.by_item_id(tx, session.id, file_key)
    return message.item.file if message and message.item.role == "customer" else None


def _of_message(message: Message) -> dict[str, Any]:
    item, content = message.item, message.content
    files = [_of_file(item.id, item.file) | {"seconds": content.seconds}] if item.file else []
    return {
        "key": item.id,
        "side": "you",
        "at": message.accepted_at,
        "text": [item.text] if item.text else [],
        "files": files,
        "reply_to": item.reply_to,
        "heard": content.text if content.kind == "voice" else "",
        "unreadable": bool(content.error),
    }


def _of_reply(reply: Reply) -> dict[str, Any]:
    body, key = reply.body, f"reply.{reply.number}"
    return {
        "key": key,
        "side": _SIDES.get(body.kind, "agent"),
        "at": reply.created_at,
        "text": pieces_of(body.text, markdown=body.is_markdown),
        "files": [_of_file(f"{key}.{at}", file) for at, file in enumerate(body.files)],
        "id": reply.id,
        "number": reply.number,
        "author": body.author if body.kind == "operator" else "",
        "buttons": body.buttons,
    }


def _of_file(key: str, file: Attachment) -> dict[str, Any]:
    """Its kind is a guess. What the browser then cannot show, it offers to save."""
    by_name = (mimetypes.guess_type(file.name)[0] or "").partition("/")[0]
    is_video = by_name == "video" and not file.name.startswith("voice-note.")
    kind = "file" if is_video else {"image": "image", "audio": "voice"}.get(by_name, file.kind)
    return {"key": key, "name": file.name or "file", "size": file.size, "kind": kind}
