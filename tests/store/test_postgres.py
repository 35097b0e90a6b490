"""Several real processes on one PostgreSQL."""

import asyncio
import signal
import subprocess
import sys
from contextlib import AsyncExitStack

import psycopg
import pytest

from midrun.agent.session.router import Receipt
from midrun.memory import schema
from midrun.memory.postgres.database import PostgresDatabase, PostgresTx
from tests.fakes.model import echo
from tests.postgres import programs
from tests.processes import MEDIA, Served, midrun

PICTURE = MEDIA / "order-1042.png"


async def test_processes_can_migrate_together(postgres):
    url = postgres.new_database()
    for db in await asyncio.gather(*(asyncio.to_thread(PostgresDatabase, url) for _ in range(6))):
        assert await db.read(lambda tx: tx.execute("SELECT name FROM midrun_migrations")) == [
            (name,) for name in schema.migrations("postgres")
        ]
        await db.close()


async def test_a_wrong_url_is_one_line_without_the_password(tmp_path, postgres):
    for url in (
        postgres.new_database().replace("midrun@", "nobody:hush-hush@"),
        "postgresql://a:hush-hush%zz@127.0.0.1:1/",
    ):
        result = await midrun(tmp_path, "runs", MIDRUN_DATABASE_URL=url)
        assert (result.status, result.err.count("\n"), "hush" in result.err) == (2, 1, False), result.err


async def test_three_processes_share_only_the_database(serve, telegram, model, postgres, tmp_path):
    server = await serve("--queues", "none", database_url=postgres.new_database())
    async with AsyncExitStack() as stack:
        for queue in ("media", "agent"):
            own_folder = {"MIDRUN_DATA_DIR": str(tmp_path / queue)}
            await stack.enter_async_context(Served(tmp_path, "worker", "--queues", queue, **own_folder))
        telegram.write(text="Where is it?")
        first = await model.next_call()
        telegram.write(photo=telegram.photo(PICTURE.read_bytes()))
        await first.cancelled.wait()
        call = await model.next_call()
        assert len(call.images) == 1
        call.answer("Shipped")
        assert await telegram.replies(1) == ["Shipped"]
        await server.send(file=PICTURE)
        assert len((await model.next_call()).images) == 1


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_another_server_takes_over_the_bot_and_the_run(serve, telegram, model, postgres, fault):
    url = postgres.new_database()
    first = await serve(database_url=url)
    telegram.write(text="one")
    interrupted = await model.next_call()
    await serve(database_url=url)
    first.process.send_signal(fault)
    resumed = await model.next_call()
    if fault == signal.SIGSTOP:
        first.process.send_signal(signal.SIGCONT)
        interrupted.answer("From the replaced worker")
    model.script = echo
    resumed.answer("From the new worker")
    assert await telegram.replies(1) == ["From the new worker"]
    telegram.write(text="two")
    assert await telegram.replies(2) == ["From the new worker", "You said: User1: two"]


async def a_stopped_installation(serve, model, **settings):
    """One finished turn with a picture, and one run in progress."""
    server = await serve(**settings)
    await server.send("Remember \0 this", file=PICTURE)
    (await model.next_call()).answer("Noted")
    await server.replies()
    await server.send("And now?")
    await model.next_call()
    await server.kill()


async def goes_on(server, model):
    call = await model.next_call()
    assert ("Remember \0 this" in call.text, len(call.images)) == (True, 1)
    call.answer("Still here")
    assert await server.replies(2) == ["Noted", "Still here"]
    await server.send("A new message")
    assert "Still here" in (await model.next_call()).text


async def test_a_sqlite_installation_is_copied_whole(serve, model, postgres, tmp_path):
    await a_stopped_installation(serve, model)
    url = postgres.new_database()
    assert "1 session and 2 messages" in (await midrun(tmp_path, "copy-to-postgres", MIDRUN_DATABASE_URL=url)).out
    assert "not empty" in (await midrun(tmp_path, "copy-to-postgres", MIDRUN_DATABASE_URL=url)).err
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT count(*) FROM search").fetchone() == (2,)
    await goes_on(await serve(database_url=url, data_dir="elsewhere"), model)


async def test_the_documented_backup_of_postgres_restores(serve, model, postgres, tmp_path):
    url, restored, dump = postgres.new_database(), postgres.new_database(), tmp_path / "midrun.dump"
    await a_stopped_installation(serve, model, database_url=url)
    subprocess.run([programs() / "pg_dump", "--format=custom", f"--file={dump}", url], check=True)
    subprocess.run([programs() / "pg_restore", "--no-owner", f"--dbname={restored}", dump], check=True)
    await goes_on(await serve(database_url=restored, data_dir="elsewhere"), model)


async def test_the_documented_backup_of_sqlite_restores(serve, model, tmp_path):
    await a_stopped_installation(serve, model)
    (tmp_path / "backup").mkdir()
    copy = "import sqlite3; sqlite3.connect('.midrun/midrun.db').execute(\"VACUUM INTO 'backup/midrun.db'\")"
    subprocess.run([sys.executable, "-c", copy], cwd=tmp_path, check=True)
    subprocess.run(["cp", "-R", ".midrun/files", "backup/"], cwd=tmp_path, check=True)
    await goes_on(await serve(data_dir="backup"), model)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_connection_that_is_lost_while_a_job_is_deferred_loses_no_message(rig, model, monkeypatch):
    defer, cut = PostgresTx.defer, []

    def cut_off_once(tx, job):
        if not cut:
            cut.append(tx.connection.info.backend_pid)
            with psycopg.connect(rig.db.url) as other:
                other.execute("SELECT pg_terminate_backend(%s, 60000)", cut)
        defer(tx, job)

    monkeypatch.setattr(PostgresTx, "defer", cut_off_once)
    model.script = echo
    await rig.start()
    assert isinstance(await rig.send("Hello"), Receipt)
    assert (len(cut), await rig.replies()) == (1, ["You said: Customer: Hello"])
