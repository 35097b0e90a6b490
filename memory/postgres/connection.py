"""A connection for the store's own statements, of which a turn makes about sixty."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import psycopg
from psycopg import abc, pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result

MOST_PREPARED, MOST_PARAMETERS = 500, 16
"""Lists of every length make statements of their own, which are seldom worth preparing."""


class Connection(psycopg.Connection[Any]):
    """Open it with `prepare_threshold=None`, or a rollback makes psycopg discard what is prepared here."""

    def run(self, sql: str, params: tuple[object, ...] = ()) -> list[Any]:
        """Through libpq, which gives up the interpreter lock once. Among ten threads, a cursor costs far more."""
        adapter, libpq = self._adapter, self.pgconn
        values: Any = adapter.dump_sequence([storable(each) for each in params], [PyFormat.AUTO] * len(params))
        kind = (sql, adapter.types)
        if kind not in self._names and len(params) <= MOST_PARAMETERS and len(self._names) < MOST_PREPARED:
            self._checked(libpq.prepare(name := b"midrun_%d" % len(self._names), _numbered(sql), adapter.types))
            self._names[kind] = name
        if kind in self._names:
            result = self._checked(libpq.exec_prepared(self._names[kind], values, adapter.formats))
        else:
            result = self._checked(libpq.exec_params(_numbered(sql), values, adapter.types, adapter.formats))
        if not result.ntuples:
            return []
        adapter.set_pgresult(result)
        return adapter.load_rows(0, result.ntuples, tuple)

    def commit_and_notify(self, channel: str, payloads: Iterable[str]) -> None:
        """In one round trip."""
        notices = [b"NOTIFY %s, %s;" % (channel.encode(), self._adapter.as_literal(each)) for each in payloads]
        self._checked(self.pgconn.exec_(b"".join(notices) + b"COMMIT"))

    @cached_property
    def _adapter(self) -> abc.Transformer:
        return Transformer(self)

    @cached_property
    def _names(self) -> dict[object, bytes]:
        return {}

    def _checked(self, result: pq.abc.PGresult) -> pq.abc.PGresult:
        if result.status in (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK):
            return result
        if self.closed:
            raise psycopg.OperationalError(result.get_error_message())
        raise error_from_result(result)


def storable(value: object) -> object:
    """A text column cannot hold NUL. Messages keep theirs, since JSON escapes it."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))).encode()
