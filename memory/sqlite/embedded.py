"""What the durable store and the scratch one share: connections, transactions and migrations."""

import sqlite3
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import sqlite_utils

from midrun.common.breaker import Breaker
from midrun.memory import schema
from midrun.memory.database import Job, Signals, StoreError, Topic

OLDEST_SQLITE = (3, 35)
"""The first with RETURNING."""
BUSY_MILLISECONDS = 30_000


class SqliteTx:
    dialect: Literal["sqlite", "postgres"] = "sqlite"

    def __init__(self, connection: sqlite3.Connection, *, is_searched: bool = True) -> None:
        self._connection = connection
        self.is_searched = is_searched
        self.jobs: list[Job] = []
        self.announcements: list[tuple[Topic, str]] = []

    def execute(self, sql: str, *params: object) -> list[Any]:
        return self._connection.execute(sql, params).fetchall()

    def defer(self, job: Job) -> None:
        self.jobs.append(job)

    def announce(self, topic: Topic, key: object) -> None:
        self.announcements.append((topic, str(key)))


class EmbeddedDatabase:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.signals = Signals()
        self.breaker = Breaker("database")
        self.on_job: Callable[[Job], None] = lambda _: None
        self._connection = connection

    async def lead(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        await work()  # Only one server opens an embedded store.

    def _publish(self, tx: SqliteTx) -> None:
        for topic, key in tx.announcements:
            self.signals.fire(topic, key)
        for job in tx.jobs:
            self.on_job(job)


def connect(path: Path | str) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        needed = ".".join(map(str, OLDEST_SQLITE))
        raise StoreError(f"this Python has SQLite {sqlite3.sqlite_version}, and midrun needs {needed} or later")
    return sqlite3.connect(path, timeout=BUSY_MILLISECONDS / 1000, isolation_level=None, check_same_thread=False)


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("SAVEPOINT work")
    try:
        yield
    except BaseException:
        if connection.in_transaction:
            connection.execute("ROLLBACK TO work")
        raise
    finally:
        if connection.in_transaction:
            connection.execute("RELEASE work")


def migrate(connection: sqlite3.Connection) -> None:
    db = sqlite_utils.Database(connection, execute_plugins=False)
    known = schema.migrations("sqlite")
    migrations = sqlite_utils.Migrations("midrun")
    for name, statements in known.items():
        migrations(name=name)(_migration(statements))
    if any(applied.name not in known for applied in migrations.applied(db)):
        raise StoreError(schema.NEWER_STORE)
    migrations.apply(db)


def _migration(statements: list[str]) -> Callable[[sqlite_utils.Database], None]:
    def apply(db: sqlite_utils.Database) -> None:
        for statement in statements:
            db.execute(statement)

    return apply
