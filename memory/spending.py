"""Tokens spent on each model today, in UTC."""

from datetime import UTC, datetime

from midrun.memory.database import Tx


def today(tx: Tx, model: str) -> int:
    rows = tx.execute("SELECT tokens FROM spending WHERE model = ? AND day = ?", model, _day())
    return int(rows[0][0]) if rows else 0


def add(tx: Tx, model: str, tokens: int) -> None:
    sql = """INSERT INTO spending VALUES (?, ?, ?)
             ON CONFLICT (model, day) DO UPDATE SET tokens = spending.tokens + excluded.tokens"""
    tx.execute(sql, model, _day(), tokens)


def _day() -> str:
    return datetime.now(UTC).date().isoformat()
