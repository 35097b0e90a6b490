"""A store that ends with the process, as a replay's does. It never waits for the disk."""

from collections.abc import Callable
from typing import Concatenate

from midrun.memory.database import P, T, Tx
from midrun.memory.sqlite.embedded import EmbeddedDatabase, SqliteTx, connect, migrate, transaction


class ScratchDatabase(EmbeddedDatabase):
    def __init__(self) -> None:
        super().__init__(connect(""))  # SQLite's temporary file, written only once its cache is full
        # The cache stays small: each commit to a temporary file walks through all the pages that are not yet written.
        self._connection.execute("PRAGMA journal_mode = MEMORY")
        migrate(self._connection)

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        tx = SqliteTx(self._connection, is_searched=False)
        with transaction(self._connection):
            result = work(tx, *args, **kwargs)
        self._publish(tx)
        return result

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return work(SqliteTx(self._connection), *args, **kwargs)

    async def scrub(self) -> None:
        """Nothing of it outlives the process."""

    async def close(self) -> None:
        self._connection.close()
