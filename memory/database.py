"""The thin layer that store logic is written against: transactions, deferred jobs and signals."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, Protocol, TypeVar

from midrun.common.breaker import Breaker
from midrun.common.trouble import Trouble

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

JobKind = Literal["normalize", "run", "ocr", "summarize"]
Topic = Literal["inbox", "stop", "session", "reply", "flag", "file", "approval"]
Listener = Callable[[str], object]

ANY_KEY = ""
REPEATABLE: set[Callable[..., Any]] = set()


log = logging.getLogger("midrun.store")


class StoreError(Trouble):
    """The store cannot be used at the moment. The transaction may be tried again."""


class Job(NamedTuple):
    kind: JobKind
    id: int
    """Of the message, run or session that the job works on."""
    session_id: int


class Tx(Protocol):
    """An open transaction. Jobs and announcements take effect only if it commits."""

    dialect: Literal["sqlite", "postgres"]
    is_searched: bool
    """False in a scratch store, which need not index what nobody will look for."""

    def execute(self, sql: str, *params: object) -> list[Any]: ...

    def defer(self, job: Job) -> None: ...

    def announce(self, topic: Topic, key: object) -> None: ...


def repeatable(work: F) -> F:
    """Marks a write that recovery would simply make again, so that an embedded store need not wait for the disk.

    A power cut can undo it, but only together with every later write, and with the process that made it.
    """
    REPEATABLE.add(work)
    return work


class Signals:
    """Wakes whoever waits on a committed change. A signal carries no news: the woken read the store."""

    def __init__(self) -> None:
        self._listeners: dict[tuple[str, str], list[Listener]] = {}

    @contextmanager
    def listen(self, topic: Topic, key: object, listener: Listener) -> Iterator[None]:
        slot = (topic, str(key))
        self._listeners.setdefault(slot, []).append(listener)
        try:
            yield
        finally:
            self._listeners[slot].remove(listener)
            if not self._listeners[slot]:
                del self._listeners[slot]

    @contextmanager
    def watch(self, topic: Topic, key: object = ANY_KEY) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        with self.listen(topic, key, lambda _: event.set()):
            yield event

    def fire(self, topic: str, key: str) -> None:
        for slot in ((topic, key), (topic, ANY_KEY)):
            for listener in self._listeners.get(slot, ()):
                _notify(listener, key)

    def fire_all(self) -> None:
        """For when signals may have been missed."""
        for (_, key), listeners in list(self._listeners.items()):
            for listener in listeners:
                _notify(listener, key)


def _notify(listener: Listener, key: str) -> None:
    try:
        listener(key)
    except Exception:  # The change is committed, and the other listeners still have to hear of it.
        log.exception("a listener failed")


class Database(Protocol):
    signals: Signals
    breaker: Breaker

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` as one transaction, and return once it is durable, unless it is `repeatable`."""

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one committed state."""

    async def lead(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do `work` in only one process at a time, and take it over when that process dies."""

    async def scrub(self) -> None:
        """Remove what traces of erased rows the database lets us remove."""

    async def close(self) -> None: ...


async def until(db: Database, topic: Topic, key: object, find: Callable[[Tx], T]) -> T:
    """Wait for `find` to find something, and return it."""
    with db.signals.watch(topic, key) as changed:
        while not (found := await db.read(find)):
            await changed.wait()
            changed.clear()
        return found
