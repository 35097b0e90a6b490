"""Accepted messages, from arrival until a run reads them."""

import time
from dataclasses import replace
from typing import NamedTuple

from midrun.memory import file_links, search
from midrun.memory.database import Job, Tx
from midrun.memory.table import Table
from midrun.memory.values import Content, Item, Message

table = Table("inbox", Message)

# Spelled as in the partial index, so that no query walks through messages already read.
_UNREAD = "session_id = ? AND state IN ('pending', 'ready')"


class Waiting(NamedTuple):
    id: int
    state: str
    album: str | None


def add(tx: Tx, session_id: int, item: Item, ref: str, *, passive: bool, content: Content | None) -> int:
    """Give the item its place. Without content it is pending."""
    now = time.time()
    message_id = table.insert(
        tx,
        session_id=session_id,
        item_id=item.id,
        ref=ref,
        sender_id=item.sender.id,
        album=item.album,
        state="ready" if content else "pending",
        item=item,
        content=content or _expected(item),
        passive=passive,
        accepted_at=now,
        ready_at=now if content else None,
    )
    search.add(tx, message_id, _words(item, content))
    _follow_up(tx, session_id, message_id, item, content)
    return message_id


def add_applied(tx: Tx, session_id: int, item: Item, ref: str) -> int:
    return table.insert(
        tx,
        session_id=session_id,
        item_id=item.id,
        ref=ref,
        sender_id=item.sender.id,
        state="applied",
        item=item,
        content=Content(),
        passive=True,
        accepted_at=time.time(),
    )


def revise(tx: Tx, message: Message, item: Item, content: Content | None) -> None:
    """Change a message in its place. Without content it is pending again."""
    if content is None:
        table.update(tx, message.id, item=item, content=_expected(item), state="pending", ready_at=None)
    elif message.state == "pending":
        table.update(tx, message.id, item=item, content=content, state="ready", ready_at=time.time(), attempts=0)
    else:
        table.update(tx, message.id, item=item, content=content, needs_ocr=content.needs_ocr)
    index_anew(tx, message.id, item, content)
    _follow_up(tx, message.session_id, message.id, item, content)


def index_anew(tx: Tx, message_id: int, item: Item, content: Content | None) -> None:
    search.remove(tx, message_id)
    search.add(tx, message_id, _words(item, content))


def _expected(item: Item) -> Content:
    return Content(kind=item.file.kind if item.file else "text")


def _words(item: Item, content: Content | None) -> str:
    return " ".join([item.text, item.file.name if item.file else "", content.words if content else ""])


def _follow_up(tx: Tx, session_id: int, message_id: int, item: Item, content: Content | None) -> None:
    if item.file and item.file.source is None:
        file_links.link(tx, session_id, [item.file.identity])
    if content is None:
        tx.defer(Job("normalize", message_id, session_id))
        return
    file_links.link(tx, session_id, content.files)
    if content.needs_ocr:
        table.update(tx, message_id, needs_ocr=True)
        tx.defer(Job("ocr", message_id, session_id))


def by_item_id(tx: Tx, session_id: int, item_id: str) -> Message | None:
    return table.first(tx, "session_id = ? AND item_id = ?", session_id, item_id)


def latest_version(tx: Tx, session_id: int, name: str) -> Message | None:
    """The message that `name` refers to, as last edited. The name is its ref, or any version's id."""
    version = by_item_id(tx, session_id, name)
    where = "session_id = ? AND ref = ? AND state != 'applied' ORDER BY id DESC"
    return table.first(tx, where, session_id, version.ref if version else name)


def versions(tx: Tx, session_id: int, ref: str) -> list[Message]:
    """A message and its edits."""
    return table.select(tx, "session_id = ? AND ref = ?", session_id, ref)


def newest(tx: Tx, session_id: int, limit: int = 1, before: int = 2**62) -> list[Message]:
    where = "session_id = ? AND id < ? AND state != 'applied' ORDER BY id DESC LIMIT ?"
    return table.select(tx, where, session_id, before, limit)


def last_from_customer(tx: Tx, session_id: int) -> Message | None:
    before = 2**62
    while page := table.select(tx, "session_id = ? AND id < ? ORDER BY id DESC LIMIT 5", session_id, before):
        if found := [each for each in page if each.item.role == "customer" and not each.item.late]:
            return found[0]
        before = page[-1].id
    return None


def first_unread(tx: Tx, session_id: int) -> Message | None:
    return table.first(tx, f"{_UNREAD} ORDER BY id", session_id)


def unread_through(tx: Tx, session_id: int, last_id: int) -> list[Message]:
    return table.select(tx, f"{_UNREAD} AND id <= ? ORDER BY id", session_id, last_id)


def waiting(tx: Tx, session_id: int, limit: int, after: int = 0) -> list[Waiting]:
    """Unread messages that call for an answer, oldest first."""
    sql = f"SELECT id, state, album FROM inbox WHERE {_UNREAD} AND passive = 0 AND id > ? ORDER BY id LIMIT ?"
    return [Waiting(*row) for row in tx.execute(sql, session_id, after, limit)]


def count_waiting(tx: Tx, session_id: int, sender_id: str | None = None) -> int:
    sql = f"SELECT count(*) FROM inbox WHERE {_UNREAD} AND passive = 0"
    if sender_id is None:
        return int(tx.execute(sql, session_id)[0][0])
    return int(tx.execute(f"{sql} AND sender_id = ?", session_id, sender_id)[0][0])


def make_unread_passive(tx: Tx, session_id: int) -> None:
    tx.execute(f"UPDATE inbox SET passive = 1 WHERE {_UNREAD}", session_id)


def record_download(tx: Tx, message: Message, name: str) -> None:
    """Keep a pending message's file, so that it is not fetched again if reading it has to wait."""
    table.update(tx, message.id, content=replace(message.content, file=name))
    file_links.link(tx, message.session_id, [name])


def set_attempts(tx: Tx, message_id: int, attempts: int) -> None:
    table.update(tx, message_id, attempts=attempts)


def unfinished_jobs(tx: Tx) -> list[Job]:
    pending = tx.execute("SELECT id, session_id FROM inbox WHERE state IN ('pending', 'ready') AND ready_at IS NULL")
    images = tx.execute("SELECT id, session_id FROM inbox WHERE needs_ocr = 1")
    return [Job("normalize", *row) for row in sorted(pending)] + [Job("ocr", *row) for row in images]
