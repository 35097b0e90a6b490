import socket
import sqlite3
from contextlib import closing


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def stored(folder, sql):
    with closing(sqlite3.connect(folder / ".midrun/midrun.db")) as db:
        return db.execute(sql).fetchall()
