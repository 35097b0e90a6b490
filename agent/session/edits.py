"""Edits are corrections. What one does depends on how far its original has come."""

from dataclasses import dataclass, replace

from midrun.memory import inbox, sessions
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Content, Item


@dataclass(frozen=True)
class Correction:
    """An edit that has to arrive as a message of its own."""

    item: Item
    ref: str
    content: Content | None = None
    """The original's, where the file is still the same."""


def apply(tx: Tx, session: Session, edit: Item, target: str) -> Correction | int:
    """Carry an edit out in place and return the id of its record, or return it as a correction."""
    original = inbox.latest_version(tx, session.id, target)
    if original is None:
        is_silent = edit.amends_only or edit.deleted
        return inbox.add_applied(tx, session.id, edit, target) if is_silent else Correction(edit, target)
    if not edit.deleted:
        edit = replace(edit, file=edit.file or original.item.file)  # A caption's edit need not repeat the file.
    kept = original.content if same_file(edit, original.item) and original.state != "pending" else None
    if edit.text == original.item.text and same_file(edit, original.item):
        return inbox.add_applied(tx, session.id, edit, original.ref)

    # A deletion has to stop the work on its message, but calls for no answer once that is over.
    recent = [session.run_id] if edit.deleted else [session.run_id, session.last_run_id]
    is_recent = original.run_id is not None and original.run_id in recent and not original.passive
    now_addressed = original.passive and edit.addressed and not (original.item.addressed or edit.deleted)
    # A change to what a person has answered waits again: while they have the conversation, or if nothing came after it.
    was_asked = original.item.role == "customer" and original.item.addressed and not edit.deleted
    last = inbox.last_from_customer(tx, session.id)
    is_for_person = was_asked and (session.held_by or (last and last.ref == original.ref))
    was_taken = original.state == "read" or original.passive
    if now_addressed or (was_taken and (is_recent or is_for_person) and not edit.amends_only):
        marked = replace(edit, replaced_text=original.item.text, album=None, addressed=True)
        return Correction(marked, original.ref, None if now_addressed else kept)

    if edit.deleted:
        kept = Content()
    elif kept is None and original.state == "read":
        kept = Content(edit.file.kind if edit.file else "text", error="the file was replaced later, and not read again")
    revised = replace(original.item, text=edit.text, file=edit.file, deleted=edit.deleted)
    if revised.replaced_text is None and not (edit.amends_only or edit.deleted):
        revised = replace(revised, replaced_text=original.item.text)
    inbox.revise(tx, original, revised, kept)
    return inbox.add_applied(tx, session.id, edit, original.ref)


def correct_transcript(tx: Tx, session_id: int, message_id: int, text: str, operator: str) -> bool:
    """An operator's word for what a voice note says, which the model and search get from now on.

    False unless that message is a customer's voice note that has been listened to.
    """
    with sessions.locked(tx, session_id):
        message = inbox.table.get(tx, message_id)
        if message is None or message.session_id != session_id or message.state not in ("ready", "read"):
            return False
        if message.content.kind != "voice" or message.item.role != "customer":
            return False
        corrected = replace(message.content, text=text, doubtful=False, error=None, corrected_by=operator)
        inbox.revise(tx, message, message.item, corrected)
        return True


def same_file(one: Item, other: Item) -> bool:
    return (one.file and one.file.identity) == (other.file and other.file.identity)
