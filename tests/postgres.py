"""Real PostgreSQL for tests and scripts: a throwaway server, from the programs installed on this machine."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.serve.helpers import free_port


def programs():
    """The folder of PostgreSQL's server programs. Debian keeps them off the PATH."""
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].parent if found else None


class Postgres:
    def __init__(self, durable=False):
        self._options = "-c max_connections=300 -c unix_socket_directories=" + ("" if durable else " -c fsync=off")
        self._numbers = itertools.count()
        # The server refuses to run as root.
        self._user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None

    def __enter__(self):
        self._folder, self._port = tempfile.mkdtemp(prefix="midrun-postgres-"), free_port()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=midrun", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self._control("start")
        return self

    def __exit__(self, *error):
        self._control("stop", "--mode=immediate")
        shutil.rmtree(self._folder)

    def restart(self, mode="fast"):
        self._control("restart", f"--mode={mode}")

    def new_database(self):
        name = f"store_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://midrun@127.0.0.1:{self._port}/{name}"

    def _control(self, *arguments):
        self._run("pg_ctl", *arguments, f"--log={self._folder}/log", "-o", f"-p {self._port} {self._options}")

    def _run(self, program, *arguments):
        command = [programs() / program, f"--pgdata={self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
