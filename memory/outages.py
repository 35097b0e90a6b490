"""Which dependencies each process finds to be down, for the others and for `midrun doctor`."""

import time
from collections.abc import Iterable

from midrun.common.breaker import Down
from midrun.memory import downtime
from midrun.memory.database import Tx

REFRESH_SECONDS = 5
STALE_SECONDS = 4 * REFRESH_SECONDS
"""A report this old is from a process that has ended."""


def report(tx: Tx, process: str, downs: Iterable[Down]) -> None:
    now = time.time()
    downtime.extend(tx, process)
    tx.execute("DELETE FROM outages WHERE process = ? OR seen_at < ?", process, now - STALE_SECONDS)
    for down in downs:
        values = (process, down.dependency, down.since, down.cause, int(down.needs_person), now)
        tx.execute("INSERT INTO outages VALUES (?, ?, ?, ?, ?, ?)", *values)
    downtime.extend(tx, process)  # Or an outage that has just ended would be missing until the next report.
    tx.announce("session", 0)  # Open consoles draw their list anew. No session has this id.


def reported(tx: Tx, except_by: str = "") -> list[Down]:
    sql = "SELECT dependency, since, cause, needs_person FROM outages WHERE seen_at > ? AND process != ?"
    rows = tx.execute(sql, time.time() - STALE_SECONDS, except_by)
    return earliest(Down(dependency, since, cause, bool(flag)) for dependency, since, cause, flag in rows)


def earliest(downs: Iterable[Down]) -> list[Down]:
    """One for each dependency, oldest first."""
    found: dict[str, Down] = {}
    for down in sorted(downs, key=lambda each: each.since):
        found.setdefault(down.dependency, down)
    return list(found.values())
