"""A run's transactions. Each checks a fencing token, so a worker that has been replaced cannot commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from midrun.agent.session import router
from midrun.agent.session.delays import ANSWER_DELAYED
from midrun.memory import history, inbox, outbox, runs, sessions
from midrun.memory.database import Job, Tx
from midrun.memory.inbox import Waiting
from midrun.memory.runs import Run, Status
from midrun.memory.sessions import Session
from midrun.memory.values import Answer, Entry, RunLog, Step

# A bound on what each turn loads. Summaries keep a context well below it.
CONTEXT_ENTRIES = 600

NOT_STARTED = "Not run: the work was interrupted before this call started."
OUTCOME_UNKNOWN = (
    "The outcome is unknown: the call was started, and may or may not have taken effect. "
    "Do not repeat it. A person has been asked to check."
)


class Replaced(Exception):
    """The run is no longer this worker's."""


@dataclass(frozen=True)
class FencingToken:
    """Proves that a worker was the last to claim a run."""

    session_id: int
    run_id: int
    epoch: int


@dataclass(frozen=True)
class Claim:
    token: FencingToken
    session: Session
    run: Run
    history: list[Entry]
    """The run adds to it as it goes."""


@dataclass(frozen=True)
class InboxState:
    """What the inbox holds for a run."""

    stopped: bool
    ready: bool = False
    pending: bool = False
    overflow: bool = False
    """More messages wait than this run has room for."""


@dataclass(frozen=True)
class Ending:
    status: Status
    answer: Answer | None = None
    notice: str | None = None
    error: str | None = None
    flag: str | None = None
    summarize: bool = False


def claim_run(tx: Tx, session_id: int, run_id: int) -> Claim | None:
    """Become the run's worker, in place of any other. None if it has ended."""
    with sessions.locked(tx, session_id) as session:
        run = runs.table.get(tx, run_id)
        if run is None or session.run_id != run_id:
            return None
        token = FencingToken(session.id, run.id, sessions.raise_epoch(session))
        runs.count_attempt(tx, run)
        _close_open_calls(tx, session, run)
        known = history.entries(tx, session.id, session.context_after, limit=CONTEXT_ENTRIES)
        return Claim(token, session, run, known)


def forgive_run(tx: Tx, token: FencingToken) -> None:
    """Neither a clean shutdown nor a crash during an outage is the run's fault."""
    with _fenced(tx, token) as (_, run):
        runs.forgive_attempts(tx, run)


def peek_inbox(tx: Tx, token: FencingToken) -> InboxState:
    session = sessions.table.get(tx, token.session_id)
    if session is None:
        raise Replaced
    run = _checked(tx, session, token)
    waiting = router.messages_for_run(tx, session, run)
    states = {each.state for each in waiting}
    return InboxState(bool(run.stopping), "ready" in states, "pending" in states, _overflows(tx, session, waiting))


def read_inbox(tx: Tx, token: FencingToken) -> tuple[list[Entry], InboxState]:
    """Take the run's messages into history, in order and never past a pending one."""
    with _fenced(tx, token) as (session, run):
        waiting = [] if run.stopping else router.messages_for_run(tx, session, run)
        taken: list[Entry] = []
        received, album = 0, None
        for message in inbox.unread_through(tx, session.id, waiting[-1].id) if waiting else []:
            if message.state == "pending":
                break
            taken.append(history.read_message(tx, session, message, run.id, joined=not message.passive))
            if not message.passive:
                received, album = received + 1, message.item.album or album
        if taken:
            runs.record_read(tx, run, received, album)
        if pending := received < len(waiting):  # A crash while it waits may be the pending item's doing.
            runs.forgive_attempts(tx, run)
        return taken, InboxState(bool(run.stopping), pending=pending, overflow=_overflows(tx, session, waiting))


def save_step(
    tx: Tx, token: FencingToken, entry_id: int | None, step: Step, log: RunLog, flag: str | None = None
) -> int:
    with _fenced(tx, token) as (session, run):
        if flag:
            sessions.flag(tx, session, flag)
        runs.record_step(tx, run, step, log)
        if entry_id is None:
            return history.add(tx, session.id, run.id, step)
        history.update_step(tx, entry_id, step)
        return entry_id


def begin_effect(tx: Tx, token: FencingToken, entry_id: int | None, step: Step, log: RunLog) -> int | None:
    """Record a call with side effects before it starts, unless something may yet countermand it."""
    with _fenced(tx, token) as (session, run):
        takes_messages = session.max_messages is not None
        waiting = inbox.waiting(tx, session.id, 1) if takes_messages else router.messages_for_run(tx, session, run)
        if run.stopping or waiting:
            return None
    return save_step(tx, token, entry_id, step, log)


def flag_session(tx: Tx, token: FencingToken, reason: str) -> None:
    with _fenced(tx, token) as (session, _):
        sessions.flag(tx, session, reason)


def finish_run(
    tx: Tx, token: FencingToken, ending: Ending, log: RunLog, answers: str | None, knows_overflow: bool = False
) -> Status | None:
    """End the run and free the session. Returns how it ended, or None if its answer has gone stale."""
    with _fenced(tx, token) as (session, run):
        if run.stopping:
            ending = Ending(run.stopping)
        if ending.answer and _is_stale(tx, session, run, knows_overflow):
            return None
        if ending.answer:
            history.add(tx, session.id, run.id, ending.answer)
            outbox.add(tx, session, session.address, outbox.Body(ending.answer.text, answers=answers), run.id)
        else:
            _close_open_calls(tx, session, run)
        if ending.notice:
            outbox.add(tx, session, session.address, outbox.Body(ending.notice, "notice"), run.id)
        if ending.flag:
            sessions.flag(tx, session, ending.flag)
        if ending.summarize:
            tx.defer(Job("summarize", session.id, session.id))
        if ending.answer or ending.status == "stopped":
            sessions.withdraw_flag(session, ANSWER_DELAYED)
        runs.end(tx, session, run, ending.status, log, ending.error)
        router.route(tx, session)
        if ending.status == "taken_over":  # It may have been handed back while this run was still ending.
            router.resume_unanswered(tx, session)
        return ending.status


def _is_stale(tx: Tx, session: Session, run: Run, knows_overflow: bool) -> bool:
    return bool(router.messages_for_run(tx, session, run)) or (not knows_overflow and _overflows(tx, session, []))


def _overflows(tx: Tx, session: Session, for_this_run: list[Waiting]) -> bool:
    last_id = for_this_run[-1].id if for_this_run else 0
    return session.max_messages is not None and bool(inbox.waiting(tx, session.id, 1, last_id))


@contextmanager
def _fenced(tx: Tx, token: FencingToken) -> Iterator[tuple[Session, Run]]:
    with sessions.locked(tx, token.session_id) as session:
        yield session, _checked(tx, session, token)


def _checked(tx: Tx, session: Session, token: FencingToken) -> Run:
    run = runs.table.get(tx, token.run_id)
    if run is None or not _is_current(session, token):
        raise Replaced
    return run


def _is_current(session: Session, token: FencingToken) -> bool:
    return (session.epoch, session.run_id) == (token.epoch, token.run_id)


def _close_open_calls(tx: Tx, session: Session, run: Run) -> None:
    """Give every call of an interrupted step a result. One that had started is never run again."""
    for entry in history.entries(tx, session.id, run.history_after, limit=1):
        if not isinstance(entry.value, Step):
            continue
        for call in entry.value.calls:
            if call.status == "started":
                call.status, call.result = "unknown", OUTCOME_UNKNOWN
                sessions.flag(tx, session, unknown_outcome_flag(call.name))
            elif call.status == "planned":
                call.status, call.result = "skipped", NOT_STARTED
        history.update_step(tx, entry.id, entry.value)


def unknown_outcome_flag(tool: str) -> str:
    return f"Check whether {tool} took effect: it was started, but its outcome is unknown."
