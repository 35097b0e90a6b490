"""A run's transactions. Each checks a fencing token, so a worker that has been replaced cannot commit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from midrun.agent.session import permits, router, settling
from midrun.agent.session.delays import ANSWER_DELAYED
from midrun.agent.session.permits import Wanted
from midrun.memory import file_links, history, inbox, outbox, runs, sessions
from midrun.memory.approvals import Approval
from midrun.memory.database import Job, Tx, repeatable
from midrun.memory.inbox import Waiting
from midrun.memory.runs import Run, Status
from midrun.memory.sessions import Session
from midrun.memory.values import Answer, Attachment, Entry, RunLog, Step, ToolCall

NOT_STARTED = "Not run: the work was interrupted before this call started."
OUTCOME_UNKNOWN = (
    "The outcome is unknown: the call was started, and may or may not have taken effect. "
    "Do not repeat it. A person has been asked to check."
)
AWAITS_APPROVAL = (
    "NOT done yet: this call waits for a person's approval. Tell the sender so, and that you will write once it is "
    "decided. Do not call it again meanwhile."
)


class Replaced(Exception):
    """The run is no longer this worker's."""


class StillTyping(Exception):
    """The answer has to wait."""

    def __init__(self, until: float) -> None:
        self.until = until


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
    more_files: list[Attachment] = field(default_factory=list)
    """Files of the session that a function has passed to a tool, and that no entry holds."""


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
    typing_counts_from: float | None = None
    """The answer waits for a sender who has been typing since then."""
    trace: str | None = None


@repeatable
def claim_run(tx: Tx, session_id: int, run_id: int, earlier_entries: Callable[[str], int]) -> Claim | None:
    """Become the run's worker, in place of any other. None if it has ended.

    `earlier_entries` says how much of the history before the run an agent is given.
    """
    with sessions.locked(tx, session_id) as session:
        run = runs.table.get(tx, run_id)
        if run is None or session.run_id != run_id:
            return None
        token = FencingToken(session.id, run.id, sessions.raise_epoch(session))
        runs.count_attempt(tx, run)
        _close_open_calls(tx, session, run)
        began_after = max(run.history_after, session.context_after)
        earlier = (
            history.entries(tx, session.id, session.context_after, began_after, earlier_entries(session.agent))
            if began_after
            else []
        )
        return Claim(token, session, run, earlier + history.entries(tx, session.id, began_after))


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


@repeatable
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


def begin_effect(
    tx: Tx, token: FencingToken, entry_id: int | None, step: Step, log: RunLog, call: ToolCall, wanted: Wanted | None
) -> tuple[int, Approval | None] | None:
    """Record a call with side effects before it starts, unless something may yet countermand it.

    One that is `wanted` starts only by using up its approval, and otherwise is recorded as waiting for it.
    """
    with _fenced(tx, token) as (session, run):
        takes_messages = session.max_messages is not None
        waiting = inbox.waiting(tx, session.id, 1) if takes_messages else router.messages_for_run(tx, session, run)
        if run.stopping or waiting:
            return None
        if approval := permits.use_or_ask(tx, session, run, wanted) if wanted else None:
            call.approval = approval.id
            if approval.state == "waiting":
                call.status, call.result = "waiting", AWAITS_APPROVAL
    return save_step(tx, token, entry_id, step, log), approval


def withdraw_calls(tx: Tx, token: FencingToken, tool: str | None) -> int:
    with _fenced(tx, token) as (session, _):
        return permits.withdraw(tx, session, tool)


def withdraw_overtaken(tx: Tx, token: FencingToken, ids: set[int]) -> None:
    with _fenced(tx, token) as (session, run):
        permits.withdraw_overtaken(tx, session, run, ids)


def link_files(tx: Tx, token: FencingToken, names: list[str]) -> None:
    with _fenced(tx, token) as (session, _):
        file_links.link(tx, session.id, names)


def flag_session(tx: Tx, token: FencingToken, reason: str) -> None:
    with _fenced(tx, token) as (session, _):
        sessions.flag(tx, session, reason)


def finish_run(
    tx: Tx, token: FencingToken, ending: Ending, log: RunLog, answers: str | None, knows_overflow: bool = False
) -> Status | None:
    """End the run and free the session. Returns how it ended, or None if its answer has gone stale.

    Raises StillTyping.
    """
    with _fenced(tx, token) as (session, run):
        if run.stopping:
            ending = Ending(run.stopping)
        if ending.answer and _is_stale(tx, session, run, knows_overflow):
            return None
        if (until := settling.typing_until(run.typing_at, ending.typing_counts_from)) > time.time():
            raise StillTyping(until)
        if answer := ending.answer:
            history.add(tx, session.id, run.id, answer)
            if not answer.is_silence:
                body = outbox.Body(
                    answer.text, files=answer.files, buttons=answer.buttons, answers=answers, trace=ending.trace
                )
                outbox.add(tx, session, session.address, body, run.id)
        else:
            _close_open_calls(tx, session, run)
        if ending.answer or ending.status != "completed":  # Otherwise the next run goes on from here.
            permits.give_up_unused(tx, session)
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
