"""What is known about a conversation's customer."""

from dataclasses import dataclass
from typing import Any

from midrun.common.redaction import without_secret_keys
from midrun.memory import contexts, inbox, names, sessions
from midrun.memory.database import Tx
from midrun.memory.sessions import HAS_MESSAGES, PLAIN_MODE, Session
from midrun.memory.values import Sender

_MOST_LISTED = 20
_LOOK_BACK = 20


@dataclass(frozen=True)
class Details:
    sender: Sender | None
    """Whoever wrote last."""
    facts: dict[str, Any]
    """What is vouched for about them."""
    first_at: float | None
    messages: int
    members: list[str]
    others: list[Session]
    """The same chat's conversations with other agents."""


def of(tx: Tx, session: Session) -> Details:
    recent = inbox.newest(tx, session.id, _LOOK_BACK)
    sender = next((each.item.sender for each in recent if each.item.role == "customer"), None)
    first = inbox.table.first(tx, "session_id = ? ORDER BY id", session.id)
    same_chat = f"key = ? AND channel = ? AND {PLAIN_MODE} = ? AND id != ? AND {HAS_MESSAGES} ORDER BY id LIMIT ?"
    return Details(
        sender,
        without_secret_keys(contexts.of_sender(tx, session.id, sender.id if sender else "")),
        first.accepted_at if first else None,
        tx.execute("SELECT count(*) FROM inbox WHERE session_id = ?", session.id)[0][0],
        [name for name in names.of_session(tx, session.id, _MOST_LISTED) if name != session.title],
        sessions.table.select(tx, same_chat, session.key, session.channel, session.mode, session.id, _MOST_LISTED),
    )
