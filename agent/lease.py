"""A run's transactions. Each checks the session's epoch, so a worker that has been replaced cannot commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agent import rejections, router
from memory import history, inbox, outbox, runs, sessions
from memory.database import Job, Tx
from memory.runs import Run, Status
from memory.sessions import Session
from memory.values import Answer, Entry, RunLog, Step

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
class Lease:
    session_id: int
    run_id: int
    epoch: int


@dataclass(frozen=True)
class Claim:
    lease: Lease
    session: Session
    run: Run
    history: list[Entry]


@dataclass(frozen=True)
class Look:
    """What the inbox holds for a run."""

    stopped: bool
    ready: bool = False
    pending: bool = False


@dataclass(frozen=True)
class Ending:
    status: Status
    answer: Answer | None = None
    notice: str | None = None
    error: str | None = None
    flag: str | None = None
    rejected: bool = False
    """The provider refused the request for its content."""
    summarize: bool = False


def claim(tx: Tx, session_id: int, run_id: int) -> Claim | None:
    """Become the run's worker, in place of any other. None if it has ended."""
    with sessions.locked(tx, session_id) as session:
        run = runs.table.get(tx, run_id)
        if run is None or session.run_id != run_id:
            return None
        session.epoch += 1
        runs.table.update(tx, run.id, attempts=run.attempts + 1)
        _close_open_calls(tx, session, run)
        known = history.entries(tx, session.id, session.context_after, limit=CONTEXT_ENTRIES)
        return Claim(Lease(session.id, run.id, session.epoch), session, run, known)


def release(tx: Tx, lease: Lease) -> None:
    """A clean shutdown is not the run's fault."""
    with _held(tx, lease):
        runs.table.update(tx, lease.run_id, attempts=0)


def look(tx: Tx, lease: Lease) -> Look:
    session = sessions.table.get(tx, lease.session_id)
    if session is None:
        raise Replaced
    return _look(tx, session, _checked(tx, session, lease))


def read(tx: Tx, lease: Lease) -> tuple[list[Entry], Look]:
    """Take the run's messages into history, in order and never past a pending one."""
    with _held(tx, lease) as (session, run):
        waiting = [] if run.stopping else router.window(tx, session, run)
        taken: list[Entry] = []
        received, album = run.received_messages, run.album
        for message in inbox.unread_through(tx, session.id, waiting[-1].id) if waiting else []:
            if message.state == "pending":
                break
            taken.append(history.read_message(tx, session, message, run.id, joined=not message.passive))
            if not message.passive:
                received, album = received + 1, message.item.album or album
        if taken:
            runs.table.update(tx, run.id, received_messages=received, album=album)
        pending = received - run.received_messages < len(waiting)
        if pending and run.attempts:  # A crash while it waits is not its doing, and may be the pending item's.
            runs.table.update(tx, run.id, attempts=0)
        return taken, Look(bool(run.stopping), pending=pending)


def save_step(tx: Tx, lease: Lease, entry_id: int | None, step: Step, log: RunLog, flag: str | None = None) -> int:
    with _held(tx, lease) as (session, run):
        if flag:
            sessions.flag(tx, session, flag)
        # Only a finished step is progress: a tool that kills the process must not reset the count.
        finished = all(call.status not in ("planned", "started") for call in step.calls)
        runs.table.update(tx, run.id, log=log, attempts=min(run.attempts, 1) if finished else run.attempts)
        if entry_id is None:
            return history.add(tx, session.id, run.id, step)
        history.update_step(tx, entry_id, step)
        return entry_id


def begin_effect(tx: Tx, lease: Lease, entry_id: int | None, step: Step, log: RunLog) -> int | None:
    """Record a call with side effects before it starts, unless something may yet countermand it."""
    with _held(tx, lease) as (session, run):
        takes_messages = session.max_messages is not None
        waiting = inbox.waiting(tx, session.id, 1) if takes_messages else router.window(tx, session, run)
        if run.stopping or waiting:
            return None
    return save_step(tx, lease, entry_id, step, log)


def flag(tx: Tx, lease: Lease, reason: str) -> None:
    with _held(tx, lease) as (session, _):
        sessions.flag(tx, session, reason)


def finish(tx: Tx, lease: Lease, ending: Ending, log: RunLog, answers: str | None) -> bool:
    """End the run and free the session, unless its answer has gone stale."""
    with _held(tx, lease) as (session, run):
        if run.stopping:
            ending = Ending(run.stopping)
        if ending.answer and _is_stale(tx, session, run):
            return False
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
        if ending.rejected:
            rejections.count(tx, session, run)
        elif ending.answer:
            session.rejections = 0
        runs.end(tx, run, ending.status, log, ending.error)
        session.run_id, session.last_run_id = None, run.id
        router.route(tx, session)
        if ending.status == "taken_over":  # It may have been handed back while this run was still ending.
            router.resume_unanswered(tx, session)
        return True


def _is_stale(tx: Tx, session: Session, run: Run) -> bool:
    return bool(router.window(tx, session, run))


@contextmanager
def _held(tx: Tx, lease: Lease) -> Iterator[tuple[Session, Run]]:
    with sessions.locked(tx, lease.session_id) as session:
        yield session, _checked(tx, session, lease)


def _checked(tx: Tx, session: Session, lease: Lease) -> Run:
    run = runs.table.get(tx, lease.run_id)
    if run is None or not _is_current(session, lease):
        raise Replaced
    return run


def _is_current(session: Session, lease: Lease) -> bool:
    return (session.epoch, session.run_id) == (lease.epoch, lease.run_id)


def _look(tx: Tx, session: Session, run: Run) -> Look:
    states = {each.state for each in router.window(tx, session, run)}
    return Look(bool(run.stopping), ready="ready" in states, pending="pending" in states)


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
