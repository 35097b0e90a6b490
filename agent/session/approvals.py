"""Deciding about calls that wait for a person. The decision reaches the agent as a message, in its turn."""

import time
from typing import Literal

from midrun.agent.session import router
from midrun.memory import approvals, inbox, sessions
from midrun.memory.approvals import Approval
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Decision, Item, Sender


class UnknownApproval(Exception):
    """It never existed, or its conversation has been erased."""


class CannotDecide(Exception):
    """The message says why."""


def decide(tx: Tx, approval_id: int, approved: bool, by: str) -> None:
    """Raises UnknownApproval or CannotDecide."""
    if (found := approvals.table.get(tx, approval_id)) is None:
        raise UnknownApproval
    with sessions.locked(tx, found.session_id) as session:
        approval = approvals.table.get(tx, approval_id)
        assert approval
        if approval.state != "waiting":
            how = "approved" if approval.state == "used" else approval.state
            raise CannotDecide(f"It is {how} already{f', by {approval.decided_by}' * bool(approval.decided_by)}.")
        if approval.expires_at <= time.time():
            raise CannotDecide("It has expired.")
        if approved and session.held_by:
            raise CannotDecide(f"{session.held_by} has the conversation. Hand it back first: the agent makes the call.")
        _conclude(tx, session, approval, "approved" if approved else "rejected", by)


def expire(tx: Tx, due: Approval) -> None:
    with sessions.locked(tx, due.session_id) as session:
        approval = approvals.table.get(tx, due.id)
        if approval and approval.state == "waiting":
            sessions.flag(tx, session, f"Nobody decided in time about {approval.tool}, so it was not run.")
            _conclude(tx, session, approval, "expired", "")
        elif approval and approval.state == "approved":
            sessions.flag(tx, session, f"{approval.tool} was approved, but expired before the agent could run it.")
            approvals.set_state(tx, approval, "expired")


def _conclude(
    tx: Tx, session: Session, approval: Approval, verdict: Literal["approved", "rejected", "expired"], by: str
) -> None:
    approvals.set_state(tx, approval, verdict, by or None)
    asking = inbox.table.get(tx, approval.asked_by)
    address = asking.item.address if asking else session.address
    decision = Decision(approval.id, approval.tool, approval.arguments, verdict, by)
    router.place(
        tx, session, Item(approval.message_id, address, sender=Sender(name=by), role="system", decision=decision)
    )
    router.route(tx, session)
