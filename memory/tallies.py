"""What the overview counts, by day and channel. It names no conversation, so it outlives their erasure.

An event is only appended, since transactions that raised one counter would have to wait for each other. Now and then
one of them folds the events into the totals.
"""

import math
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from midrun.memory.database import Tx
from midrun.memory.values import Usage

FOLD_EVERY = 500

Measure = Literal["conversations", "with_person", "first_answer", "waiting", "reason", "cost", "tokens"]


class Tally(NamedTuple):
    of: str
    """A day or a channel."""
    measure: Measure
    kind: str
    """Which reason, or which band of durations."""
    events: int
    total: float


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def add(tx: Tx, channel: str, measure: Measure, amount: float = 0, kind: str = "", at: float | None = None) -> None:
    sql = "INSERT INTO tally_events (day, channel, measure, kind, amount) VALUES (?, ?, ?, ?, ?) RETURNING id"
    [(number,)] = tx.execute(sql, day_of(at or time.time()), channel, measure, kind, float(amount))
    if number % FOLD_EVERY == 0:
        _fold(tx)


def add_duration(tx: Tx, channel: str, measure: Measure, since: float) -> None:
    """Durations are counted in bands, each 41% longer than the last, from which a median can be told."""
    seconds = max(time.time() - since, 0)
    add(tx, channel, measure, seconds, str(math.floor(2 * math.log2(max(seconds, 0.1)))))


def add_usage(tx: Tx, channel: str, usage: Usage) -> None:
    if usage.total_tokens:
        add(tx, channel, "tokens", usage.total_tokens)
    if usage.cost:
        add(tx, channel, "cost", usage.cost)


def summed(tx: Tx, by: Literal["day", "channel"], since: str, channel: str | None = None) -> list[Tally]:
    """From that day on. Two of them can be for the same thing."""
    where, values = ("day >= ? AND channel = ?", [since, channel]) if channel else ("day >= ?", [since])
    found = []
    for table, sums in (
        ("tallies", "CAST(sum(events) AS BIGINT), sum(total)"),
        ("tally_events", "count(*), sum(amount)"),
    ):
        sql = f"SELECT {by}, measure, kind, {sums} FROM {table} WHERE {where} GROUP BY {by}, measure, kind"
        found += [Tally(*row) for row in tx.execute(sql, *values)]
    return found


def _fold(tx: Tx) -> None:
    amounts = defaultdict(list)
    for *key, amount in tx.execute("DELETE FROM tally_events RETURNING day, channel, measure, kind, amount"):
        amounts[*key].append(amount)
    sql = """INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (day, measure, kind, channel)
             DO UPDATE SET events = tallies.events + excluded.events, total = tallies.total + excluded.total"""
    for key, some in sorted(amounts.items()):  # Locks that are taken in one order cannot deadlock.
        tx.execute(sql, *key, len(some), sum(some))
