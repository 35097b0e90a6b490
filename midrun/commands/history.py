"""`midrun runs`, `forget`, `rename-agent` and `copy-to-postgres`: work on what is stored."""

import sys
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from rich.table import Column, Table

from midrun import wiring
from midrun.common.json_lines import json_line
from midrun.errors import UserError
from midrun.memory import renaming, sessions, views
from midrun.memory.sessions import Session
from midrun.memory.store import DATABASE_FILE, Store
from midrun.memory.values import Mode
from midrun.memory.views import RunView
from midrun.settings import Settings
from midrun.terminal import counted, out, plain, say


async def show_runs(
    settings: Settings, session: str | None, agent: str | None, mode: Mode | None, limit: int, *, as_json: bool
) -> None:
    found = await recent_runs(settings, limit, session, agent, mode)
    if as_json:
        sys.stdout.buffer.writelines(json_line(run_record(*each)).encode() for each in found)
    elif found:
        out.print(_table(found))
    else:
        say("There are no runs yet. A replay keeps its own in runs.jsonl.")


async def recent_runs(
    settings: Settings, limit: int, session: str | None, agent: str | None, mode: Mode | None
) -> list[tuple[Session, RunView]]:
    if not _has_store(settings):
        return []
    async with wiring.open_store(settings) as store:
        return await store.db.read(views.recent_runs, limit, session, agent, mode)


def run_record(session: Session, view: RunView) -> dict[str, Any]:
    started = datetime.fromtimestamp(view.run.started_at).astimezone().isoformat(timespec="seconds")
    where = {"agent": session.agent, "mode": session.mode, "channel": session.channel, "started_at": started}
    return view.record(session.key) | where


async def forget(
    settings: Settings, key: str, agent: str | None, mode: Mode | None, channel: str | None, *, every: bool
) -> None:
    if not _has_store(settings):
        raise UserError(f"there is no session {key!r}: nothing is stored in {settings.data_dir}")
    async with wiring.open_store(settings) as store:
        found = [
            each
            for each in await store.db.read(sessions.with_key, key)
            if agent in (None, each.agent) and mode in (None, each.mode) and channel in (None, each.channel)
        ]
        if not found:
            raise UserError(f"there is no session {key!r}; `midrun runs` shows their keys")
        if len(found) > 1 and not every:
            choices = [f"  --agent {each.agent} --mode {each.mode} --channel {each.channel}" for each in found]
            raise UserError("\n".join([f"several sessions have the key {key!r}. Choose one, or pass --all:", *choices]))
        await store.erase([each.id for each in found])
    say(f"Erased {counted(len(found), 'session')}, with files and search entries.")


async def rename_agent(settings: Settings, old: str, new: str) -> None:
    wiring.chosen_agent(settings, new)
    if old in settings.agents:
        raise UserError(f"the settings still have an agent named {old!r}; rename it there first")
    if not _has_store(settings):
        raise UserError(f"nothing is stored in {settings.data_dir}")
    with nullcontext() if settings.database_url else wiring.only_server(settings):
        async with wiring.open_store(settings) as store:
            moved, stayed = await store.db.write(renaming.rename_agent, old, new)
    if not (moved or stayed):
        raise UserError(f"nothing is stored for an agent named {old!r}")
    say(f"Moved {counted(moved, 'session')} and all unsent replies to {new}.")
    if stayed:
        say(f"The history of {counted(stayed, 'session')} stays with {old}, since {new} has begun those anew.")


async def copy_to_postgres(settings: Settings) -> None:
    if not settings.database_url:
        raise UserError("set database_url to the PostgreSQL database to copy into")
    if not (settings.data_dir / DATABASE_FILE).exists():
        raise UserError(f"there is no SQLite store in {settings.data_dir}")
    with wiring.only_server(settings):
        await Store.in_folder(settings.data_dir).db.close()  # Opening it brings its schema up to date.
        async with wiring.open_store(settings) as store:
            from midrun.memory.postgres.copy import copy_from_sqlite

            counts = await store.db.write(copy_from_sqlite, settings.data_dir)
    copied = [counted(counts[table], noun) for table, noun in (("sessions", "session"), ("inbox", "message"))]
    say(f"Copied {' and '.join(copied)}, with their files. The SQLite store is as it was.")


def _has_store(settings: Settings) -> bool:
    return bool(settings.database_url) or (settings.data_dir / DATABASE_FILE).exists()


def _table(found: list[tuple[Session, RunView]]) -> Table:
    numbers = [Column(name, justify="right", no_wrap=True) for name in ("Received", "Tools", "Tokens", "Time")]
    table = Table(
        Column("Started", no_wrap=True),
        Column("Session", overflow="fold", max_width=28),
        Column("Status", no_wrap=True),
        *numbers,
        Column("Reply", no_wrap=True, ratio=1),
        box=None,
        pad_edge=False,
        expand=True,
    )
    for session, view in found:
        run = view.run
        table.add_row(
            f"{datetime.fromtimestamp(run.started_at):%b %d %H:%M}",
            plain(session.key + " (test)" * (session.mode == "test")),
            plain(run.status, "" if run.status == "completed" else "yellow"),
            str(run.received_messages),
            str(len(view.calls)),
            f"{run.log.usage.total_tokens:,}",
            f"{run.ended_at - run.started_at:.1f} s" if run.ended_at else "",
            plain(" ".join((view.answer or run.error or "").split())),
        )
    return table
