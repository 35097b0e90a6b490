"""A run's side of approvals: asking for one, using it once, and giving it up."""

from collections.abc import Collection
from dataclasses import dataclass

from midrun.memory import approvals, inbox, sessions
from midrun.memory.approvals import Approval
from midrun.memory.database import Tx
from midrun.memory.runs import Run
from midrun.memory.sessions import Session
from midrun.tool_decorator import Caller

MESSAGES_LOOKED_AT = 50


@dataclass(frozen=True)
class Wanted:
    """A call that needs a person's approval."""

    tool: str
    arguments: str
    caller: Caller
    asked_by: int
    seconds: float
    """How long a person has to decide."""


def use_or_ask(tx: Tx, session: Session, run: Run, wanted: Wanted) -> Approval:
    """Returns the call's approval as it was found. If it was approved, it is now used."""
    for approval in approvals.still_open(tx, session.id):
        if (approval.tool, approval.arguments) == (wanted.tool, wanted.arguments):
            if approval.state == "approved":
                approvals.set_state(tx, approval, "used")
            return approval
    added = approvals.add(tx, session_id=session.id, run_id=run.id, history_after=run.history_after, **vars(wanted))
    new = approvals.table.get(tx, added)
    assert new
    return new


def unopposed(tx: Tx, session_id: int) -> list[Approval]:
    """Approved calls after which the customer has written nothing, so that the agent has nothing to weigh."""
    written = [each.id for each in inbox.newest(tx, session_id, MESSAGES_LOOKED_AT) if each.item.role == "customer"]
    approved = [each for each in approvals.still_open(tx, session_id) if each.state == "approved"]
    return [each for each in approved if written and written[0] <= each.asked_by]


def withdraw(tx: Tx, session: Session, tool: str | None) -> int:
    found = [each for each in approvals.still_open(tx, session.id) if tool in (None, each.tool)]
    for approval in found:
        _give_up(tx, session, approval)
    return len(found)


def withdraw_overtaken(tx: Tx, session: Session, run: Run, ids: Collection[int]) -> None:
    """Those of them that this run asked for, and that nobody has decided."""
    for approval in approvals.still_open(tx, session.id):
        if approval.id in ids and (approval.run_id, approval.state) == (run.id, "waiting"):
            _give_up(tx, session, approval)


def give_up_unused(tx: Tx, session: Session) -> None:
    """An approval holds only for the run that hears of it."""
    for approval in approvals.still_open(tx, session.id):
        decision = inbox.by_item_id(tx, session.id, approval.message_id)
        if decision and decision.state == "read":
            _give_up(tx, session, approval)


def _give_up(tx: Tx, session: Session, approval: Approval) -> None:
    if approval.state == "approved":  # Whoever approved it takes it for done.
        sessions.flag(tx, session, f"{approval.tool} was approved, but NOT run: the agent did not go on with it.")
    approvals.set_state(tx, approval, "withdrawn")
