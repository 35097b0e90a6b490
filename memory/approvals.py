"""Calls that wait for a person's word."""

import time
from dataclasses import dataclass
from typing import Literal

from midrun.memory.database import Tx
from midrun.memory.table import Table
from midrun.tool_decorator import Caller

State = Literal["waiting", "approved", "used", "rejected", "expired", "withdrawn"]
"""An approved call is `used` in the transaction that starts it."""


@dataclass(frozen=True)
class Approval:
    id: int
    session_id: int
    run_id: int
    history_after: int
    """The request that led to it is in the entries after this one."""
    asked_by: int
    """The last message that had been read."""
    caller: Caller
    """For whom the call is made, whoever has written since."""
    tool: str
    arguments: str
    """As JSON."""
    state: State
    decided_by: str | None
    decided_at: float | None
    alerted: bool
    created_at: float
    expires_at: float

    @property
    def message_id(self) -> str:
        """Of the item by which the agent hears of the decision."""
        return f"decision:{self.id}"


table = Table("approvals", Approval)

# Spelled as in the partial index.
_OPEN = "state IN ('waiting', 'approved')"


def add(tx: Tx, seconds: float, **columns: object) -> int:
    now = time.time()
    approval_id = table.insert(tx, **columns, created_at=now, expires_at=now + seconds)
    tx.announce("approval", approval_id)
    return approval_id


def waiting(tx: Tx) -> list[Approval]:
    return table.select(tx, f"{_OPEN} AND state = 'waiting' ORDER BY id")


def of_session(tx: Tx, session_id: int) -> list[Approval]:
    return table.select(tx, "session_id = ? ORDER BY id", session_id)


def still_open(tx: Tx, session_id: int) -> list[Approval]:
    return table.select(tx, f"session_id = ? AND {_OPEN} ORDER BY id", session_id)


def next_to_expire(tx: Tx) -> Approval | None:
    return table.first(tx, f"{_OPEN} ORDER BY expires_at")


def set_state(tx: Tx, approval: Approval, state: State, by: str | None = None) -> None:
    """Its session must be locked."""
    decided = {"decided_by": by, "decided_at": time.time()} if approval.state == "waiting" else {}
    table.update(tx, approval.id, state=state, **decided)
    tx.announce("approval", approval.id)


def record_alert(tx: Tx, approval: Approval) -> None:
    table.update(tx, approval.id, alerted=True)
