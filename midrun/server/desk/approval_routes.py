"""Deciding about calls that wait for a person."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request

from midrun.agent.session.approvals import CannotDecide, UnknownApproval, decide
from midrun.memory import approvals, sessions
from midrun.memory.database import Tx
from midrun.memory.values import Mode
from midrun.server.desk.parameters import Acting, Number
from midrun.server.desk.records import approval_record
from midrun.server.site import site_of

router = APIRouter(prefix="/v1/approvals", tags=["Approvals"])


@router.get("")
async def list_approvals(request: Request, mode: Mode | None = None) -> dict[str, Any]:
    """List the calls that wait for approval, oldest first, each with its `session`, `tool` and `arguments`."""
    return {"approvals": await site_of(request).db.read(_waiting, mode)}


@router.post("/{id}/approve")
async def approve(request: Request, id: Number, operator: Acting) -> dict[str, Any]:
    """Let the call run, once. The agent first reads whatever the customer has written since."""
    return await site_of(request).db.write(_decide, id, True, operator)


@router.post("/{id}/reject")
async def reject(request: Request, id: Number, operator: Acting) -> dict[str, Any]:
    """Refuse the call. The agent is told, and tells the customer."""
    return await site_of(request).db.write(_decide, id, False, operator)


def _waiting(tx: Tx, mode: Mode | None) -> list[dict[str, Any]]:
    found = [(each, sessions.table.get(tx, each.session_id)) for each in approvals.waiting(tx)]
    return [approval_record(each, session) for each, session in found if session and mode in (None, session.mode)]


def _decide(tx: Tx, approval_id: int, approved: bool, operator: str) -> dict[str, Any]:
    try:
        decide(tx, approval_id, approved, operator)
    except UnknownApproval:
        raise HTTPException(404, "There is no such approval. Its conversation may have been erased.") from None
    except CannotDecide as error:
        raise HTTPException(409, str(error)) from None
    approval = approvals.table.get(tx, approval_id)
    assert approval
    return approval_record(approval, sessions.lock(tx, approval.session_id))
