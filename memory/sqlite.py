"""The embedded store.

Write transactions are a few indexed statements each, so they run on the event loop: in a thread,
every statement would queue for the interpreter lock. All that can wait (the write lock, the sync to
disk, reads of any size) runs in threads, and writes that arrive meanwhile share the next commit.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, Literal

import sqlite_utils
from filelock import FileLock

from midrun.memory import schema
from midrun.memory.database import Job, P, Signals, StoreError, T, Topic, Tx

READERS = 4
WRITES_PER_COMMIT = 256

_Write = tuple[Callable[[Tx], Any], asyncio.Future[Any]]


class _Tx:
    dialect: Literal["sqlite", "postgres"] = "sqlite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.jobs: list[Job] = []
        self.announcements: list[tuple[Topic, str]] = []

    def execute(self, sql: str, *params: object) -> list[Any]:
        return self._connection.execute(sql, params).fetchall()

    def defer(self, job: Job) -> None:
        self.jobs.append(job)

    def announce(self, topic: Topic, key: object) -> None:
        self.announcements.append((topic, str(key)))


class _Embedded:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.signals = Signals()
        self.on_job: Callable[[Job], None] = lambda _: None
        self._connection = connection

    async def lead(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        await work()  # Only one server opens an embedded store.

    def _publish(self, tx: _Tx) -> None:
        for topic, key in tx.announcements:
            self.signals.fire(topic, key)
        for job in tx.jobs:
            self.on_job(job)


class SqliteDatabase(_Embedded):
    def __init__(self, path: Path) -> None:
        with _store_errors(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".migrating")):
                super().__init__(_connect(path))
                self._connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
                )
                _migrate(self._connection)
        self._path = path
        self._waiting: list[_Write] = []
        self._writer: asyncio.Task[None] | None = None
        self._write_thread = ThreadPoolExecutor(1, "store-write")
        self._read_threads = ThreadPoolExecutor(READERS, "store-read")
        self._readers: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        for _ in range(READERS):
            self._readers.put(_connect(path))

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((lambda tx: work(tx, *args, **kwargs), done))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_waiting(), name="store-write")
        return await done

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def in_thread() -> T:
            connection = self._readers.get()
            try:
                with _store_errors(self._path), _transaction(connection):
                    return work(_Tx(connection), *args, **kwargs)
            finally:
                self._readers.put(connection)

        return await asyncio.get_running_loop().run_in_executor(self._read_threads, in_thread)

    async def scrub(self) -> None:
        # Deleted words stay in the search index until its segments are merged. A negative
        # page count starts a full merge, and small steps let other writes in between.
        pages = -200
        while await self.write(_merge_index, pages):
            pages = 200
        await asyncio.to_thread(_empty_log, self._path)

    async def close(self) -> None:
        if self._writer:
            await self._writer
        self._write_thread.shutdown()
        self._read_threads.shutdown()
        while not self._readers.empty():
            self._readers.get().close()
        self._connection.close()

    async def _write_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:WRITES_PER_COMMIT], self._waiting[WRITES_PER_COMMIT:]
            try:
                with _store_errors(self._path):
                    await self._commit(batch)
            except StoreError as error:
                self._connection.rollback()
                for _, done in batch:
                    if not done.done():
                        done.set_exception(error)
        self._writer = None

    async def _commit(self, batch: list[_Write]) -> None:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._write_thread)
        await in_thread(self._connection.execute, "BEGIN IMMEDIATE")
        results = []
        for work, done in batch:
            tx = _Tx(self._connection)
            try:
                with _transaction(self._connection):
                    results.append((tx, work(tx), done))
            except sqlite3.Error:
                raise  # A full or failing disk can undo the whole transaction.
            except Exception as error:
                if not done.done():
                    done.set_exception(error)
        await in_thread(self._connection.commit)
        for tx, result, done in results:
            self._publish(tx)
            if not done.done():
                done.set_result(result)


class ScratchDatabase(_Embedded):
    """A store that ends with the process, as a replay's does. It never waits for the disk."""

    def __init__(self) -> None:
        super().__init__(_connect(""))  # SQLite's temporary file, written only once its cache is full
        self._connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -32000")
        _migrate(self._connection)

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        tx = _Tx(self._connection)
        with _transaction(self._connection):
            result = work(tx, *args, **kwargs)
        self._publish(tx)
        return result

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return work(_Tx(self._connection), *args, **kwargs)

    async def scrub(self) -> None:
        """Nothing of it outlives the process."""

    async def close(self) -> None:
        self._connection.close()


EmbeddedDatabase = SqliteDatabase | ScratchDatabase


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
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


@contextmanager
def _store_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"cannot use the store {path}: {error}") from error


def _migrate(connection: sqlite3.Connection) -> None:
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


def _merge_index(tx: Tx, pages: int) -> bool:
    """Whether there was work to do."""
    [(before,)] = tx.execute("SELECT total_changes()")
    tx.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)
    return bool(tx.execute("SELECT total_changes()")[0][0] - before > 1)


def _empty_log(path: Path) -> None:
    connection = _connect(path)
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    connection.close()
