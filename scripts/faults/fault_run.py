"""Drives mixed traffic through three processes on PostgreSQL while they are killed and frozen and it is restarted."""

import asyncio
import itertools
import signal
import sys
from collections import Counter
from typing import Any

import psycopg

from midrun.memory.postgres.queue import STALLED_SECONDS
from scripts.faults.traffic import Traffic
from scripts.faults.verdict import judge
from scripts.stage import Stage, open_stage, parser
from tests.processes import COMMAND
from tests.serve.helpers import free_port

FROZEN_SECONDS = STALLED_SECONDS + 4
WITHOUT_EPOCH_CHECK = """
import midrun.agent.session.run_transactions as transactions, midrun.cli
transactions._is_current = lambda *_: True
midrun.cli.main()
"""

# The database itself notes who claimed each session last, and any run's write by another process.
AUDIT = """
CREATE TABLE claimants (session_id BIGINT PRIMARY KEY, process TEXT);
CREATE TABLE usurped (run_id BIGINT);
CREATE FUNCTION note_claim() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO claimants VALUES (NEW.id, current_setting('application_name'))
    ON CONFLICT (session_id) DO UPDATE SET process = excluded.process;
    RETURN NULL;
END $$;
CREATE FUNCTION note_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO usurped SELECT NEW.id FROM claimants
    WHERE session_id = NEW.session_id AND process != current_setting('application_name');
    RETURN NULL;
END $$;
CREATE TRIGGER claims AFTER UPDATE OF epoch ON sessions FOR EACH ROW EXECUTE FUNCTION note_claim();
CREATE TRIGGER writes AFTER UPDATE OF log, received_messages ON runs FOR EACH ROW EXECUTE FUNCTION note_write();
"""


async def fault_run(messages: int, rate: float, seed: int = 1, without_epoch_check: bool = False) -> list[str]:
    async with open_stage(on_postgres=True) as stage:
        ports = [free_port(), free_port()]
        traffic = Traffic(stage, 200, seed, lambda: [f"http://127.0.0.1:{port}" for port in ports])
        await traffic.set_up()
        command = [sys.executable, "-c", WITHOUT_EPOCH_CHECK] if without_epoch_check else COMMAND
        processes = [
            await stage.start(
                "serve" if port else "worker",
                command=command,
                PGAPPNAME=name,
                MIDRUN_DATA_DIR=name,
                MIDRUN_HTTP__PORT=str(port),
            )
            for name, port in zip("abc", [*ports, 0], strict=True)
        ]
        _execute(stage, AUDIT)
        await traffic.warm_up(processes[0])
        flowing = asyncio.create_task(traffic.flow(rate, lambda: traffic.count >= messages))
        faults = Counter[str]()
        for fault in itertools.cycle([_freeze, _kill, _restart_postgres]):
            await asyncio.sleep(traffic.random.uniform(1, 4))
            await fault(stage, traffic.random.choice(processes))
            faults[fault.__name__.strip("_").replace("_", " ")] += 1
            if flowing.done() and len(faults) == 3:
                break
        await flowing
        print("Faults:", ", ".join(f"{name} {count}" for name, count in faults.items()))
        problems = await judge(stage, traffic)
        usurped = _execute(stage, "SELECT run_id FROM usurped").fetchall()
        print(f"Commits by a replaced worker: {len(usurped)}")
        problems += [f"a replaced worker wrote to run {run_id}" for (run_id,) in usurped]
        return problems + ["a process ended by itself" for each in processes if each.process.returncode is not None]


async def _freeze(stage: Stage, victim: Any) -> None:
    """It is frozen with model calls open, whose answers it finds when it has been replaced."""
    respond, held = stage.model.script, asyncio.Event()

    async def hold(call: Any) -> None:
        await held.wait()
        await respond(call)

    stage.model.script = hold
    await asyncio.sleep(1.5)
    victim.process.send_signal(signal.SIGSTOP)
    stage.model.script = respond
    held.set()
    await asyncio.sleep(FROZEN_SECONDS)
    victim.process.send_signal(signal.SIGCONT)


async def _kill(stage: Stage, victim: Any) -> None:
    await victim.kill()
    await victim.start()


async def _restart_postgres(stage: Stage, victim: Any) -> None:
    await asyncio.to_thread(stage.postgres.restart, "immediate")


def _execute(stage: Stage, sql: str) -> Any:
    with psycopg.connect(stage.database_url or "") as connection:
        return connection.execute(sql.encode())


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--messages", type=int, default=10_000)
    options.add_argument("--rate", type=float, default=30, help="messages a second")
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--without-epoch-check", action="store_true", help="to see the run fail")
    sys.exit(bool(asyncio.run(fault_run(**vars(options.parse_args())))))
