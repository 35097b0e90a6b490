"""The durable store.

Write transactions are a few indexed statements each, so they run on the event loop: in a thread,
every statement would queue for the interpreter lock. All that can wait (a write lock that is taken, the sync to
disk, reads of any size) runs in threads, and writes that arrive meanwhile share the next commit.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, NamedTuple

from midrun.memory import search
from midrun.memory.database import REPEATABLE, P, StoreError, T, Tx
from midrun.memory.private import make_private
from midrun.memory.sqlite.embedded import BUSY_MILLISECONDS, EmbeddedDatabase, SqliteTx, connect, migrate, transaction
from midrun.memory.sqlite.write_lock import WriteLock

READERS = 4
WRITES_PER_COMMIT = 256
CHECKPOINT_PAGES = 1000


class _Write(NamedTuple):
    work: Callable[[Tx], Any]
    done: asyncio.Future[Any]
    needs_sync: bool


class SqliteDatabase(EmbeddedDatabase):
    def __init__(self, path: Path) -> None:
        with _store_errors(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite before 3.51.3 can corrupt a database if one connection commits while another checkpoints. So every
            # process takes this lock for both.
            self._write_lock = WriteLock(path.with_suffix(".writing"))
            with self._write_lock:
                super().__init__(connect(path))
                for suffix in ("", "-wal", "-shm"):  # SQLite gives new side files the mode of the first.
                    make_private(path.with_name(path.name + suffix))
                # Only with fullfsync does macOS make the drive write its cache out.
                self._connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                    "PRAGMA secure_delete = ON"
                )
                migrate(self._connection)
                self._connection.execute("PRAGMA busy_timeout = 0")
        self._path = path
        self._is_syncing = True
        self._waiting: list[_Write] = []
        self._writer: asyncio.Task[None] | None = None
        self._one_transaction = asyncio.Lock()
        self._write_thread = ThreadPoolExecutor(1, "store-write")
        self._read_threads = ThreadPoolExecutor(READERS, "store-read")
        self._readers: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        for _ in range(READERS):
            self._readers.put(connect(path))

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(lambda tx: work(tx, *args, **kwargs), done, work not in REPEATABLE))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_waiting(), name="store-write")
        return await done

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def in_thread() -> T:
            connection = self._readers.get()
            try:
                with _store_errors(self._path), transaction(connection):
                    return work(SqliteTx(connection), *args, **kwargs)
            finally:
                self._readers.put(connection)

        return await asyncio.get_running_loop().run_in_executor(self._read_threads, in_thread)

    async def scrub(self) -> None:
        # Deleted words stay in the search index until its segments are merged. A negative
        # page count starts a full merge, and small steps let other writes in between.
        for index in search.INDEXES.values():
            pages = -200
            while await self.write(_merge_index, index, pages):
                pages = 200
        async with self._one_transaction:
            await self._in_write_thread(self._empty_log)

    async def close(self) -> None:
        if self._writer:
            await self._writer
        self._write_thread.shutdown()
        self._read_threads.shutdown()
        while not self._readers.empty():
            self._readers.get().close()
        self._connection.close()
        self._write_lock.close()

    async def _write_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:WRITES_PER_COMMIT], self._waiting[WRITES_PER_COMMIT:]
            try:
                async with self._one_transaction:
                    await self._commit(batch)
                self.breaker.record_success()
            except Exception as error:
                self.breaker.record_failure(failure := _store_error(self._path, error))
                for _, done, _ in batch:
                    if not done.done():
                        done.set_exception(failure)
        self._writer = None

    async def _commit(self, batch: list[_Write]) -> None:
        results = []
        try:
            self._set_syncing(any(each.needs_sync for each in batch))
            if not self._begin_at_once():
                await self._in_write_thread(self._begin)
            for work, done, _ in batch:
                tx = SqliteTx(self._connection)
                try:
                    with transaction(self._connection):
                        results.append((tx, work(tx), done))
                except Exception as error:
                    if not self._connection.in_transaction:
                        raise  # A full or failing disk can undo the whole transaction.
                    if not done.done():
                        done.set_exception(
                            _store_error(self._path, error) if isinstance(error, sqlite3.Error) else error
                        )
            if self._is_syncing:
                await self._in_write_thread(self._connection.commit)
            else:
                self._connection.commit()
        finally:
            self._connection.rollback()
            self._write_lock.release()
        for tx, result, done in results:
            self._publish(tx)
            if not done.done():
                done.set_result(result)

    def _set_syncing(self, is_syncing: bool) -> None:
        if is_syncing != self._is_syncing:  # A checkpoint waits for the disk too.
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if is_syncing else 'NORMAL'}")
            self._connection.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES * is_syncing}")
            self._is_syncing = is_syncing

    def _begin_at_once(self) -> bool:
        """The usual case, in which nobody else is writing, needs no thread."""
        with suppress(sqlite3.OperationalError):
            return self._write_lock.try_acquire() and bool(self._connection.execute("BEGIN IMMEDIATE"))
        return False

    def _begin(self) -> None:
        self._write_lock.acquire()
        with self._patiently():
            self._connection.execute("BEGIN IMMEDIATE")

    @contextmanager
    def _patiently(self) -> Iterator[None]:
        self._connection.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")
        try:
            yield
        finally:
            self._connection.execute("PRAGMA busy_timeout = 0")

    def _empty_log(self) -> None:
        with _store_errors(self._path), self._write_lock, self._patiently():
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _in_write_thread(self, work: Callable[[], None]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._write_thread, work)


@contextmanager
def _store_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise _store_error(path, error) from error


def _store_error(path: Path, error: Exception) -> StoreError:
    return StoreError(f"cannot use the store {path}: {error}")


def _merge_index(tx: Tx, index: str, pages: int) -> bool:
    """Whether there was work to do."""
    [(before,)] = tx.execute("SELECT total_changes()")
    tx.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", pages)
    return bool(tx.execute("SELECT total_changes()")[0][0] - before > 1)
