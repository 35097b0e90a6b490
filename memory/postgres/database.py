"""Transactions, signals and leadership on PostgreSQL."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Concatenate, Literal

import psycopg
from procrastinate.schema import SchemaManager
from psycopg_pool import ConnectionPool

from midrun.common.breaker import Breaker
from midrun.common.retry import retry
from midrun.memory import schema
from midrun.memory.database import Job, P, Signals, StoreError, T, Topic, Tx
from midrun.memory.postgres.connection import Connection
from midrun.memory.postgres.queue import CONNECTION_OPTIONS, defer

CONNECTIONS = 10
RETRY_SECONDS = 10
"""How long a transaction rides out a lost connection before it fails."""
SILENT_SECONDS = 6
"""After this long, the server hangs up on a frozen process that holds a lock."""

_SIGNALS = "midrun_signals"

log = logging.getLogger("midrun.postgres")


class _RolledBack(StoreError):
    """Nothing of the transaction was kept, so it is safe to repeat."""


class PostgresTx:
    dialect: Literal["sqlite", "postgres"] = "postgres"
    is_searched = True

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.announcements: set[str] = set()

    def execute(self, sql: str, *params: object) -> list[Any]:
        return self.connection.run(sql, params)

    def defer(self, job: Job) -> None:
        defer(self.connection, job)

    def announce(self, topic: Topic, key: object) -> None:
        self.announcements.add(f"{topic} {key}")


class PostgresDatabase:
    def __init__(self, url: str) -> None:
        """Blocks while it connects and migrates."""
        self.url = url
        self.signals = Signals()
        self.breaker = Breaker("database")
        try:
            with psycopg.connect(url, **CONNECTION_OPTIONS) as connection:
                _migrate(connection)
        except psycopg.ProgrammingError as error:  # Without a state it is about the URL, and quotes it.
            raise (_failure(error) if error.sqlstate else StoreError("database_url is not a valid URL")) from None
        except psycopg.Error as error:
            raise _failure(error) from None
        self._pool = ConnectionPool(
            url,
            connection_class=Connection,
            min_size=2,
            max_size=CONNECTIONS,
            kwargs={"autocommit": True, "prepare_threshold": None, **CONNECTION_OPTIONS},
            configure=_configure,
            open=True,
        )
        self._threads = ThreadPoolExecutor(CONNECTIONS, "store")
        self._listener: asyncio.Task[None] | None = None

    async def listen(self) -> None:
        """Start passing on every process's announcements as signals."""
        listening = asyncio.Event()
        self._listener = asyncio.create_task(self._reconnecting(lambda each: self._listen(each, listening)))
        await listening.wait()

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        began_at = time.time()
        try:
            result = await self._run("BEGIN", lambda tx: work(tx, *args, **kwargs))
        except StoreError as error:
            self.breaker.record_failure(error, began_at)
            raise
        self.breaker.record_success()
        return result

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", lambda tx: work(tx, *args, **kwargs))

    async def lead(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def lead_while_connected(connection: psycopg.AsyncConnection) -> None:
            await connection.execute(f"SET idle_session_timeout = '{SILENT_SECONDS}s'")
            await connection.execute("SELECT pg_advisory_lock(hashtextextended(current_schema || %s, 0))", [name])
            task = asyncio.create_task(work(), name=name)
            try:
                while not (await asyncio.wait([task], timeout=1))[0]:
                    async with asyncio.timeout(SILENT_SECONDS - 2):
                        await connection.execute("SELECT 1")
                task.result()
            finally:
                task.cancel()
                await asyncio.wait([task])

        await self._reconnecting(lead_while_connected)

    async def scrub(self) -> None:
        """The server's autovacuum reclaims deleted rows."""

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        await asyncio.to_thread(self._threads.shutdown)
        await asyncio.to_thread(self._pool.close)

    async def _run(self, begin: str, work: Callable[[Tx], T]) -> T:
        deadline = time.monotonic() + RETRY_SECONDS
        loop, transact = asyncio.get_running_loop(), partial(self._transact, begin, work, deadline)
        return await retry(
            lambda: loop.run_in_executor(self._threads, transact),
            _RolledBack,
            seconds=RETRY_SECONDS,
            longest_pause=0.05,
        )

    def _transact(self, begin: str, work: Callable[[Tx], T], deadline: float) -> T:
        committing = False
        try:
            with self._pool.connection(max(deadline - time.monotonic(), 1)) as connection:
                connection.run(begin)
                result = work(tx := PostgresTx(connection))
                committing = True
                connection.commit_and_notify(_SIGNALS, tx.announcements)
            return result
        except psycopg.Error as error:
            # A commit whose answer was lost may have happened, so only the caller can repeat it safely.
            is_passing = isinstance(error, psycopg.OperationalError | psycopg.InternalError)
            raise _failure(error, _RolledBack if is_passing and not committing else StoreError) from None

    async def _listen(self, connection: psycopg.AsyncConnection, listening: asyncio.Event) -> None:
        await connection.execute(f"LISTEN {_SIGNALS}")
        listening.set()
        self.signals.fire_all()
        async for notice in connection.notifies():
            topic, _, key = notice.payload.partition(" ")
            self.signals.fire(topic, key)

    async def _reconnecting(self, work: Callable[[psycopg.AsyncConnection], Coroutine[Any, Any, None]]) -> None:
        async def connect_and_work() -> None:
            connection = await psycopg.AsyncConnection.connect(self.url, autocommit=True, **CONNECTION_OPTIONS)
            try:
                await work(connection)
            finally:
                await connection.close()

        await retry(
            connect_and_work,
            (psycopg.OperationalError, TimeoutError),
            longest_pause=0.5,
            on_failure=lambda _: log.warning("the connection to PostgreSQL was lost"),
        )


def _configure(connection: psycopg.Connection) -> None:
    connection.execute(f"SET idle_in_transaction_session_timeout = '{SILENT_SECONDS}s'")


def _failure(error: psycopg.Error, kind: type[StoreError] = StoreError) -> StoreError:
    return kind(f"cannot use PostgreSQL: {error.diag.message_primary or str(error).splitlines()[0]}")


def _migrate(connection: psycopg.Connection) -> None:
    """One transaction under one lock, so that processes can start together."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('midrun migrations', 0))")
    connection.execute("CREATE TABLE IF NOT EXISTS midrun_migrations (name TEXT PRIMARY KEY)")
    applied = {row[0] for row in connection.execute("SELECT name FROM midrun_migrations")}
    known = schema.migrations("postgres")
    if applied - known.keys():
        raise StoreError(schema.NEWER_STORE)
    if not applied:
        connection.execute(SchemaManager.get_schema().encode())
    for name, statements in known.items():
        if name not in applied:
            connection.execute(";".join(statements).encode())
            connection.execute("INSERT INTO midrun_migrations VALUES (%s)", [name])
