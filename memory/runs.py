"""The record of each run."""

import time
from dataclasses import dataclass
from typing import Literal

from memory import history
from memory.database import Tx
from memory.table import Table
from memory.values import Entry, RunLog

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


table = Table("runs", Run)


def start(tx: Tx, session_id: int, album: str | None) -> int:
    return table.insert(
        tx,
        session_id=session_id,
        status="running",
        album=album,
        history_after=history.last_id(tx, session_id),
        log=RunLog(),
        started_at=time.time(),
    )


def end(tx: Tx, run: Run, status: Status, log: RunLog, error: str | None) -> None:
    through = history.last_id(tx, run.session_id)
    table.update(tx, run.id, status=status, log=log, error=error, history_through=through, ended_at=time.time())


def entries(tx: Tx, run: Run) -> list[Entry]:
    """The run's stretch of history."""
    return history.entries(tx, run.session_id, run.history_after, run.history_through, hidden=True)
