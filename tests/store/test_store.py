import asyncio
import math
import re
import sqlite3
import time
from contextlib import closing

import pytest

from midrun.memory import schema, search, sessions
from midrun.memory.database import StoreError
from midrun.memory.store import Store
from midrun.memory.values import SessionKey
from tests.fakes.model import echo
from tests.processes import MEDIA


def key(name):
    return SessionKey("default", "live", "rig", name)


@pytest.mark.both_databases
async def test_a_failing_transaction_spoils_no_other_and_announces_nothing(rig):
    def failing(tx):
        sessions.ensure(tx, key("failed"))
        tx.announce("flag", "failed")
        raise ValueError

    await rig.start()
    with rig.db.signals.watch("flag", "failed") as wrong, rig.db.signals.watch("flag", "done") as right:
        writes = [
            rig.db.write(sessions.ensure, key("a")),
            rig.db.write(failing),
            rig.db.write(sessions.ensure, key("b")),
        ]
        assert isinstance((await asyncio.gather(*writes, return_exceptions=True))[1], ValueError)
        await rig.db.write(lambda tx: tx.announce("flag", "done"))
        await right.wait()
    assert [bool(await rig.db.read(sessions.find, key(name))) for name in ("a", "failed", "b")] == [True, False, True]
    assert not wrong.is_set()


@pytest.mark.both_databases
async def test_any_text_is_stored_as_it_came_and_found_by_its_word_forms(rig, model):
    model.script = echo
    await rig.start()
    texts = ["'; DROP TABLE inbox; -- %s ? \0 🫖", "Заказала ёлочные игрушки", "The teapots were leaking", "我的订单"]
    for text in texts:
        await rig.send(text)
    await rig.idle()
    assert await rig.heard() == texts
    for query, found in [
        ("елочная ИГРУШКА заказ", [2]),
        ("teapot leaks", [3]),
        ("订单", [4]),
        ('"NEAR( * -', []),
        ("", []),
    ]:
        assert await rig.db.read(search.message_ids, query, 10) == found


@pytest.mark.both_databases
async def test_a_store_from_a_newer_release_is_refused(rig, database_url):
    await rig.start()
    future = (
        "midrun_migrations VALUES ('next')"
        if database_url
        else "_sqlite_migrations (migration_set, name) VALUES ('midrun', 'next')"
    )
    await rig.db.write(lambda tx: tx.execute(f"INSERT INTO {future}"))
    with pytest.raises(StoreError, match="newer midrun"):
        await rig.restart()


@pytest.mark.both_databases
async def test_a_later_migration_is_applied_to_existing_data(rig, monkeypatch):
    await rig.start()
    await rig.turn("Hello")
    monkeypatch.setitem(schema._MIGRATIONS, "next", "ALTER TABLE sessions ADD COLUMN mood TEXT DEFAULT 'calm'")
    await rig.restart()
    assert await rig.db.read(lambda tx: tx.execute("SELECT mood FROM sessions")) == [("calm",)]
    assert await rig.replies() == ["Fine."]


def test_a_file_that_is_no_store_is_named(tmp_path):
    (tmp_path / "midrun.db").write_text("not a database, though long enough to be taken for one" * 9)
    with pytest.raises(StoreError, match=r"midrun\.db: file is not a database"):
        Store.in_folder(tmp_path)


async def test_no_statement_of_a_turn_walks_through_what_is_stored(rig, tmp_path):
    await rig.start()
    statements = set()
    rig.db._connection.set_trace_callback(statements.add)
    await rig.turn("Hello")
    hear = await rig.send_voice(reply_to="1")
    await rig.send("Hello again", edits="1")
    await rig.send("Small talk", addressed=False)
    hear("Cancel it")
    rig.on_tool = lambda use: use.finish("done")
    rig.model.script = lambda call: echo(call) if call.results else call.call_tools(("cancel", {"order": "1"}))
    await rig.idle()
    with closing(sqlite3.connect(tmp_path / ".midrun/midrun.db")) as db:
        for sql in (
            each for each in statements if re.match(r"\s*(SELECT|UPDATE|DELETE)", each) and "search" not in each
        ):
            plan = " ".join(row[3] for row in db.execute(f"EXPLAIN QUERY PLAN {sql}"))
            assert not re.search(
                r"SCAN \w+( |$)(?!USING (COVERING )?INDEX (inbox_unread|inbox_ocr|sessions_busy))", plan
            ), sql
            assert "state IN ('pending'" not in sql or "inbox_unread" in plan, (sql, plan)
    assert len(statements) > 40


@pytest.mark.both_databases
async def test_only_old_files_that_no_session_uses_are_strays(rig):
    await rig.start()
    await rig.send_file(MEDIA / "order-1042.png")
    await rig.ready(1)
    used = (await rig.conversation()).messages[0].content.files
    files, stray = rig.store.files, await rig.store.files.add_bytes(b"a refused upload")
    await rig.store.drop_strays(time.time() - 60)
    assert sorted(await files.stored_before(math.inf)) == sorted([*used, stray])
    await rig.store.drop_strays(math.inf)
    assert sorted(await files.stored_before(math.inf)) == sorted(used)
    assert not (await files.path(stray)).exists()
