"""Some channels take free text only for a while after the customer's last message."""

from midrun.memory import inbox
from midrun.memory.database import Tx

MARGIN_SECONDS = 60
"""For the way to the channel, and for clocks that differ."""
LONGEST_WAY = 7 * 86400
"""No channel keeps a message longer, so a time from before that is wrong."""


def closes_at(tx: Tx, session_id: int, window: float) -> float:
    """Long ago, if the customer has never written. What the team writes keeps no window open."""
    if (last := inbox.last_from_customer(tx, session_id)) is None:
        return 0
    # A message that waited at the channel opened the window when it was written.
    written_at = last.item.sent_at or 0
    opened_at = written_at if last.accepted_at - written_at < LONGEST_WAY else last.accepted_at
    return opened_at + window - MARGIN_SECONDS
