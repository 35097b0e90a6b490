"""Some channels deliver out of order. A message keeps its place of arrival, and the model is told that it is older."""

from midrun.memory import inbox
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Item

LOOKED_BACK = 5


def is_superseded(tx: Tx, session: Session, item: Item, ref: str) -> bool:
    """Whether a later edit of this message, or its deletion, got here first."""
    if item.sent_at is None:
        return False
    edits = [each.item for each in inbox.versions(tx, session.id, ref) if each.item.edits]
    return any(not item.edits or edit.deleted or (edit.sent_at or 0) > item.sent_at for edit in edits)


def is_late(tx: Tx, session: Session, item: Item) -> bool:
    """Whether something that was written after it got here first."""
    if item.sent_at is None or item.edits:
        return False
    return any((each.item.sent_at or 0) > item.sent_at for each in inbox.newest(tx, session.id, LOOKED_BACK))
