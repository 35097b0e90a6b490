"""The record of each run."""

import time
from dataclasses import dataclass
from typing import Literal

from midrun.memory import history, tallies
from midrun.memory.database import Job, Tx
from midrun.memory.sessions import Session
from midrun.memory.table import Table
from midrun.memory.values import Entry, RunLog, Step

Stop = Literal["stopped", "taken_over"]
Status = Literal["running", "completed", "failed", "out_of_budget", "stopped", "taken_over"]


@dataclass(frozen=True)
class Run:
    id: int
    session_id: int
    status: Status
    stopping: Stop | None
    attempts: int
    """Starts since the run last stored a step."""
    received_messages: int
    album: str | None
    """The album that it last read from. Stragglers join it even past the limit."""
    history_after: int
    history_through: int | None
    log: RunLog
    error: str | None
    started_at: float
    ended_at: float | None
    typing_at: float | None
    """When a sender was last seen typing."""


table = Table("runs", Run)


def start(tx: Tx, session: Session, album: str | None = None) -> int:
    session.run_id = table.insert(
        tx,
        session_id=session.id,
        status="running",
        album=album,
        history_after=history.last_id(tx, session.id),
        log=RunLog(),
        started_at=time.time(),
    )
    tx.defer(Job("run", session.run_id, session.id))
    return session.run_id


def count_attempt(tx: Tx, run: Run) -> None:
    table.update(tx, run.id, attempts=run.attempts + 1)


def forgive_attempts(tx: Tx, run: Run) -> None:
    """Whatever interrupted it was not its own doing."""
    if run.attempts:
        table.update(tx, run.id, attempts=0)


def record_read(tx: Tx, run: Run, messages: int, album: str | None) -> None:
    table.update(tx, run.id, received_messages=run.received_messages + messages, album=album or run.album)


def record_step(tx: Tx, run: Run, step: Step, log: RunLog) -> None:
    # Only a finished step is progress: a tool that kills the process must not reset the count.
    finished = all(call.status not in ("planned", "started") for call in step.calls)
    table.update(tx, run.id, log=log, attempts=min(run.attempts, 1) if finished else run.attempts)


def record_typing(tx: Tx, session: Session) -> None:
    if session.run_id is not None:
        table.update(tx, session.run_id, typing_at=time.time())


def request_stop(tx: Tx, session: Session, how: Stop) -> None:
    """The run ends itself, since a tool with side effects has to finish first. It can no longer answer."""
    if session.run_id is not None:
        table.update(tx, session.run_id, stopping=how)
        tx.announce("stop", session.id)


def end(tx: Tx, session: Session, run: Run, status: Status, log: RunLog, error: str | None) -> None:
    session.run_id, session.last_run_id = None, run.id
    through = history.last_id(tx, run.session_id)
    table.update(tx, run.id, status=status, log=log, error=error, history_through=through, ended_at=time.time())
    if session.mode == "live":
        tallies.add_usage(tx, session.channel, log.usage)


def entries(tx: Tx, run: Run) -> list[Entry]:
    """The run's stretch of history."""
    return history.entries(tx, run.session_id, run.history_after, run.history_through, hidden=True)
