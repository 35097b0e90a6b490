"""The session router: it gives each item its place, and starts a run or leaves the item to the one running.

All of it runs inside a transaction that holds the session's lock.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from midrun.agent.session import edits, lateness, permits
from midrun.memory import contexts, history, inbox, outbox, reasons, runs, sessions
from midrun.memory.database import Tx
from midrun.memory.inbox import Waiting
from midrun.memory.runs import Run
from midrun.memory.sessions import Session
from midrun.memory.values import Content, Item, Message, SessionKey, Step

ALBUM_SIZE = 10


class BacklogFull(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"{limit} messages of this sender are waiting already")


@dataclass(frozen=True)
class Limits:
    max_messages: int | None = 20
    """What a run takes beyond its first message. None gives each message a run of its own."""
    backlog: int | None = None
    """How many unread messages one sender may have in a session."""


@dataclass(frozen=True)
class Receipt:
    session_id: int
    delivered: bool
    """A run was active and had room."""
    queued: int
    """Unread messages in the session, this one included unless it started a run."""
    repeat: bool = False


def accept(tx: Tx, key: SessionKey, item: Item, limits: Limits, notice: str | None = None) -> Receipt:
    """Store an item. The `notice` goes to its sender, unless the item is a repeat. Raises BacklogFull."""
    with sessions.locked(tx, key) as session:
        if known := inbox.by_item_id(tx, session.id, item.id):
            delivered = known.joined or _is_delivered(tx, session, known.id)
            return Receipt(session.id, delivered, inbox.count_waiting(tx, session.id), repeat=True)
        if (
            limits.backlog
            and not item.command
            and inbox.count_waiting(tx, session.id, item.sender.id) >= limits.backlog
        ):
            raise BacklogFull(limits.backlog)
        title = item.title or (item.sender.name if item.role == "customer" else None)
        sessions.record_message(tx, session, item)
        sessions.record_arrival(session, title, limits.max_messages)
        item = replace(item, context=contexts.merge(tx, session.id, item.sender.id, item.context))
        message_id = _obey(tx, session, item) if item.command else place(tx, session, item)
        if notice:
            outbox.add(tx, session, item.address, outbox.Body(notice, "notice"))
        delivered = _is_delivered(tx, session, message_id)
        route(tx, session)
        return Receipt(session.id, delivered, inbox.count_waiting(tx, session.id))


def mark_ready(tx: Tx, pending: Message, content: Content) -> None:
    """Store what the normalize stage made of an item."""
    with sessions.locked(tx, pending.session_id) as session:
        message = inbox.table.get(tx, pending.id)
        # An edit may have swapped the file meanwhile; then another job is on its way.
        if message and message.state == "pending" and edits.same_file(message.item, pending.item):
            inbox.revise(tx, message, message.item, content)
            if content.error and session.mode == "live" and not message.passive:
                sessions.flag(tx, session, f"A file could not be read: {content.error}")
            route(tx, session)


def send_notice(tx: Tx, key: SessionKey, address: str, text: str, *, unless_last: Collection[str] = ()) -> None:
    """Send a notice that is no part of the conversation. It is dropped if the last reply was one of `unless_last`."""
    with sessions.locked(tx, key) as session:
        last = outbox.last_of_session(tx, session.id)
        if last is None or last.body.text not in unless_last:
            outbox.add(tx, session, address, outbox.Body(text, "notice"))


def notify(tx: Tx, key: SessionKey, item: Item) -> None:
    """Speak first: send the item, and keep it in history. A repeat of its id is dropped."""
    with sessions.locked(tx, key) as session:
        if inbox.by_item_id(tx, session.id, item.id):
            return
        sessions.record_arrival(session, None, session.max_messages)
        newest = inbox.newest(tx, session.id)
        address = newest[0].item.address if newest else item.address
        place(tx, session, replace(item, address=address))
        outbox.add(
            tx,
            session,
            address,
            outbox.Body(item.text, "notification", files=(item.file,) if item.file else (), item_id=item.id),
        )
        route(tx, session)


def note_typing(tx: Tx, key: SessionKey) -> None:
    if session := sessions.find(tx, key):
        runs.record_typing(tx, session)


def takes_part(tx: Tx, key: SessionKey, sender_id: str) -> bool:
    session = sessions.find(tx, key)
    return session is not None and _takes_part(tx, session, sender_id)


def route(tx: Tx, session: Session) -> None:
    """Wake the session's run, or start one if a message calls for it."""
    if session.run_id is not None:
        tx.announce("inbox", session.id)
        return
    while (first := inbox.first_unread(tx, session.id)) and first.state == "ready" and first.passive:
        history.read_message(tx, session, first)
    if session.held_by and not session.flag and inbox.waiting(tx, session.id, 1):
        sessions.flag(tx, session, reasons.waits_for("Wrote again", session.held_by))
    if first is None or first.state == "pending" or session.held_by:
        return
    if first.id <= session.parked_through and not inbox.waiting(tx, session.id, 1, session.parked_through):
        return
    history.read_message(tx, session, first, runs.start(tx, session, first.item.album))


def resume_unanswered(tx: Tx, session: Session) -> None:
    """Start a run for a question that was read, and then answered neither by the agent nor by a person."""
    if session.run_id or session.held_by or inbox.first_unread(tx, session.id):
        return
    values = [entry.value for entry in history.entries(tx, session.id, session.context_after, limit=10)]
    # A notification answers nothing.
    for last in [each for each in values if not (isinstance(each, Message) and each.item.notifies)][-1:]:
        if isinstance(last, Step) or (isinstance(last, Message) and not last.passive):
            runs.start(tx, session)


def messages_for_run(tx: Tx, session: Session, run: Run) -> list[Waiting]:
    """The unread messages that belong to this run: as many as it has room for, in whole albums."""
    room = max((session.max_messages or 0) - run.received_messages, 0)
    waiting = inbox.waiting(tx, session.id, room + 2 * ALBUM_SIZE)
    album_ends: dict[str | None, int] = {each.album: at + 1 for at, each in enumerate(waiting) if each.album}
    end = reach = album_ends.get(run.album, 0)
    for at in range(end, min(room, len(waiting))):
        reach = max(reach, album_ends.get(waiting[at].album, at + 1))
        if reach == at + 1:
            end = reach
    return waiting[:end]


def place(tx: Tx, session: Session, item: Item) -> int:
    ref = item.ref or item.edits or item.id
    if lateness.is_superseded(tx, session, item, ref):
        return inbox.add_applied(tx, session.id, item, ref)
    item = replace(item, late=lateness.is_late(tx, session, item))
    content = None if item.file or item.more_coming else Content()
    if item.edits:
        edit = edits.apply(tx, session, item, item.edits)
        if isinstance(edit, int):
            return edit
        item, ref, content = edit.item, edit.ref, edit.content or content
    overheard = not (item.addressed or _takes_part(tx, session, item.sender.id))
    if overheard:
        # Talk among others is kept as context, but its files are not worth a download.
        unopened = "it was not opened, since it was not addressed to the agent"
        content = Content(item.file.kind, error=unopened) if item.file else Content()
    return inbox.add(tx, session.id, item, ref, passive=overheard or item.aside or item.role == "team", content=content)


def _obey(tx: Tx, session: Session, item: Item) -> int:
    if item.command == "start":
        return inbox.add_applied(tx, session.id, item, item.id)
    runs.request_stop(tx, session, "stopped")
    permits.withdraw(tx, session, None)
    if item.command == "new":
        inbox.make_unread_passive(tx, session.id)
    # It enters history behind what came before, so that the model sees what was stopped or left behind.
    message_id = inbox.add(tx, session.id, item, item.id, passive=True, content=Content())
    if item.command == "stop":
        sessions.park_through(session, message_id)
    return message_id


def _takes_part(tx: Tx, session: Session, sender_id: str) -> bool:
    """Whether the sender has a message in the active run, or one on its way to a run."""
    if inbox.count_waiting(tx, session.id, sender_id):
        return True
    run = runs.table.get(tx, session.run_id)
    read = [entry.value for entry in runs.entries(tx, run)] if run else []
    return any(isinstance(each, Message) and not each.passive and each.item.sender.id == sender_id for each in read)


def _is_delivered(tx: Tx, session: Session, message_id: int) -> bool:
    run = runs.table.get(tx, session.run_id) if session.run_id else None
    return bool(run and not run.stopping and any(each.id == message_id for each in messages_for_run(tx, session, run)))
