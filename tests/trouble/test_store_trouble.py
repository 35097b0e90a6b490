"""The store fails one write at a time, keeps what is owed, and opens where users run it."""

import asyncio
import math
import platform
import sqlite3
from dataclasses import replace

import psycopg
import pytest
from filelock import FileLock

from midrun.agent.session import handoff
from midrun.common.breaker import Down
from midrun.event_loop import new_event_loop
from midrun.memory import downtime, outages, outbox, sessions
from midrun.memory.database import StoreError
from midrun.memory.store import Store
from tests.fakes.model import echo
from tests.rig import KEY


@pytest.mark.both_databases
async def test_a_broken_constraint_or_listener_fails_alone(rig):
    def twice(tx):
        for _ in range(2):
            tx.execute("INSERT INTO mailboxes VALUES ('same', 1)")

    await rig.start()
    with rig.db.signals.listen("flag", "a", lambda _: 1 / 0), rig.db.signals.watch("flag", "a") as heard:
        writes = [lambda tx: tx.announce("flag", "a"), twice, lambda tx: sessions.ensure(tx, KEY)]
        first, broken, last = await asyncio.gather(*map(rig.db.write, writes), return_exceptions=True)
        await heard.wait()
    assert (first, type(broken), last) == (None, StoreError, 1)
    assert await rig.db.write(sessions.ensure, KEY) == 1


@pytest.mark.both_databases
async def test_retention_keeps_whatever_is_still_owed(rig, model, monkeypatch):
    model.script = echo
    await rig.start()
    ids = {}
    for name in ("done", "unsent", "unread"):
        ids[name] = (await rig.send("Hello", key := replace(KEY, key=name))).session_id
        [reply] = (await rig.idle(key)).replies
        if name != "unsent":
            await rig.db.write(outbox.collect, reply.mailbox, 0)
    await rig.db.write(handoff.take_over, ids["unread"], "Operator")
    await rig.send("Still there?", replace(KEY, key="unread"))
    assert await rig.db.read(sessions.expired, math.inf, 10) == [ids["done"]]
    await rig.store.erase(list(ids.values()), idle_since=math.inf)
    assert [each.key for each in await rig.db.read(sessions.table.select, "TRUE ORDER BY id")] == ["unsent", "unread"]
    monkeypatch.setattr(sessions, "UNCOLLECTED_DAYS", 0)
    assert await rig.db.read(sessions.expired, math.inf, 10) == [ids["unsent"]]


async def test_postgres_in_sql_ascii_works(rig, model, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE ascii ENCODING 'SQL_ASCII' TEMPLATE template0")
    model.script = echo
    await rig.start(top={"database_url": url.rpartition("/")[0] + "/ascii"})
    await rig.send("Привет")
    assert await rig.replies() == ["You said: Customer: Привет"]
    await rig.restart()
    assert await rig.heard() == ["Привет"]


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(StoreError, match=r"needs 3\.35"):
        Store.in_folder(tmp_path)


async def test_sqlite_syncs_fully_and_no_process_commits_while_another_checkpoints(tmp_path):
    async with Store.in_folder(tmp_path) as store:
        assert await store.db.write(lambda tx: tx.execute("PRAGMA fullfsync")) == [(1,)]
        with FileLock(tmp_path / "midrun.writing"):
            waiting = [asyncio.create_task(each) for each in (store.db.write(sessions.ensure, KEY), store.db.scrub())]
            assert not (await asyncio.wait(waiting, timeout=0.2))[0]
        await asyncio.gather(*waiting)


def test_windows_gets_an_event_loop_that_psycopg_takes(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setattr(asyncio, "new_event_loop", lambda: pytest.fail("the default loop was chosen"))
    (loop := new_event_loop()).close()
    assert isinstance(loop, asyncio.SelectorEventLoop)


@pytest.mark.both_databases
async def test_an_outage_is_on_record_from_its_first_report(rig):
    await rig.start()
    await rig.db.write(outages.report, "a process", [Down("model", 100, "HTTP 503")])
    [(since, until)] = (await rig.db.read(downtime.since, 0))["model"]
    assert since == 100 < until
