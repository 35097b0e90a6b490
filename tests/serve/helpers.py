import itertools
import os
import socket
import sqlite3
from contextlib import closing, suppress

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw30").removeprefix("gw"))
# Each test process has a block of its own. Scripts share one, and begin at different places in it.
_PORTS = (20_000 + 300 * _WORKER + number % 300 for number in itertools.count(os.getpid()))


def free_port():
    """From below the range that the system hands out, where any connection could take it before its server starts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def stored(folder, sql):
    with closing(sqlite3.connect(folder / ".midrun/midrun.db")) as db:
        return db.execute(sql).fetchall()
