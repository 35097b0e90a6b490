"""When each dependency was down, for the overview."""

import time
from collections import defaultdict

from midrun.memory.database import Tx

Spell = tuple[float, float]


def extend(tx: Tx, process: str) -> None:
    """Record that the outages which this process last reported have lasted until now."""
    sql = """INSERT INTO downtime SELECT process, dependency, since, ? FROM outages WHERE process = ?
             ON CONFLICT (process, dependency, since) DO UPDATE SET ended_at = excluded.ended_at"""
    tx.execute(sql, time.time(), process)


def since(tx: Tx, moment: float) -> dict[str, list[Spell]]:
    """By dependency. What several processes saw at once is one spell."""
    found: dict[str, list[Spell]] = defaultdict(list)
    sql = "SELECT dependency, since, ended_at FROM downtime WHERE ended_at > ? ORDER BY since"
    for dependency, start, end in tx.execute(sql, moment):
        spells = found[dependency]
        if spells and start <= spells[-1][1]:
            spells[-1] = (spells[-1][0], max(end, spells[-1][1]))
        else:
            spells.append((start, end))
    return found
