"""The stretch of history that a function answers. It can begin before its run, where that goes on with earlier work."""

from midrun.memory import approvals, history, runs
from midrun.memory.database import Tx
from midrun.memory.values import Answer, Entry, Message, Step


def may_continue(entries: list[Entry], began_after: int) -> bool:
    """False for the usual run, which spares it a look at the store."""
    before = next((each.value for each in reversed(entries) if each.id <= began_after and each.run_id), None)
    own = [each.value for each in entries if each.id > began_after]
    return not isinstance(before, Answer | None) or any(
        isinstance(each, Message) and each.item.decision for each in own
    )


def of_run(tx: Tx, session_id: int, began_after: int, floor: int) -> list[Entry]:
    """The entries before the run that belong to its request. None of them is at or before `floor`."""
    start = began_after
    while (earlier := max(_earliest_start(tx, session_id, start), floor)) < start:
        start = earlier
    return history.entries(tx, session_id, start, began_after) if start < began_after else []


def _earliest_start(tx: Tx, session_id: int, start: int) -> int:
    starts = [start]
    for entry in history.entries(tx, session_id, start):
        decision = entry.value.item.decision if isinstance(entry.value, Message) else None
        if decision and (approval := approvals.table.get(tx, decision.approval)):
            starts.append(approval.history_after)
    before = history.entries(tx, session_id, 0, start, limit=10) if start else []
    for entry in [each for each in before if not (isinstance(each.value, Message) and each.value.item.notifies)][-1:]:
        is_open = isinstance(entry.value, Step) or (isinstance(entry.value, Message) and not entry.value.passive)
        run = runs.table.get(tx, entry.run_id) if is_open else None
        # A run that failed has had its notice. Its messages would only make the next one fail too.
        if run and run.status in ("completed", "taken_over"):
            starts.append(run.history_after)
    return min(starts)
