"""Copies a SQLite installation into an empty PostgreSQL store, in one transaction."""

import sqlite3
from contextlib import closing
from pathlib import Path

from midrun.memory.database import StoreError, Tx
from midrun.memory.file_store import Files
from midrun.memory.postgres.connection import storable
from midrun.memory.postgres.database import PostgresTx
from midrun.memory.postgres.store import upload
from midrun.memory.store import DATABASE_FILE, FILES_FOLDER

_OWN_TABLES = """
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_*' AND name NOT GLOB '*search_*'
"""


def copy_from_sqlite(tx: Tx, folder: Path) -> dict[str, int]:
    """Returns how many rows each table got. Workers find unfinished work by themselves."""
    assert isinstance(tx, PostgresTx)
    tx.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    counts, files = {}, Files(folder / FILES_FOLDER)
    with closing(sqlite3.connect(folder / DATABASE_FILE)) as source:
        source.execute("BEGIN")
        for (table,) in source.execute(_OWN_TABLES).fetchall():
            tx.execute(f"LOCK TABLE {table}")
            if tx.execute(f"SELECT 1 FROM {table} LIMIT 1"):
                raise StoreError(
                    f"the PostgreSQL store is not empty (its table {table} has rows), so nothing was copied"
                )
            counts[table] = _copy_table(tx, source, table)
        for table, last_id in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
            tx.execute("SELECT setval(pg_get_serial_sequence(?, 'id'), ?)", table, last_id)
        for (name,) in source.execute("SELECT DISTINCT name FROM files"):
            if (path := files.local_path(name)).exists():
                upload(tx, name, path)
    tx.execute("ANALYZE")
    return counts


def _copy_table(tx: PostgresTx, source: sqlite3.Connection, table: str) -> int:
    rows = source.execute(f"SELECT {'rowid, stems' if table.endswith('search') else '*'} FROM {table}")
    columns = ", ".join(column[0] for column in rows.description)
    cursor = tx.connection.cursor()
    with cursor.copy(f"COPY {table} ({columns}) FROM STDIN".encode()) as copy:
        for row in rows:
            copy.write_row([storable(value) for value in row])
    return cursor.rowcount
