"""Keeps one message that the provider rejects from blocking its chat for good."""

from itertools import takewhile

from midrun.memory import history, inbox, runs
from midrun.memory.database import Tx
from midrun.memory.runs import Run
from midrun.memory.sessions import Session
from midrun.memory.values import Message

WITHHOLD_AT = 2
START_AFRESH_AT = 4


def count(tx: Tx, session: Session, run: Run) -> None:
    session.rejections += 1
    previous = runs.table.get(tx, session.last_run_id)
    if session.rejections >= WITHHOLD_AT and previous:
        _withhold_newest_input(tx, previous)
    if session.rejections >= START_AFRESH_AT:
        # Withholding has not helped, so the cause lies further back, such as an edit of an old message.
        session.context_after, session.summary = run.history_after, ""


def reset(session: Session) -> None:
    session.rejections = 0


def _withhold_newest_input(tx: Tx, rejected: Run) -> None:
    """The provider had accepted all that came before the run's last step."""
    newest_first = runs.entries(tx, rejected)[::-1]
    messages = list(takewhile(lambda entry: isinstance(entry.value, Message), newest_first))
    for entry in messages:
        assert isinstance(entry.value, Message)
        inbox.table.update(tx, entry.value.id, withheld=True)
    if newest_first and not messages:
        history.hide(tx, newest_first[0].id)
