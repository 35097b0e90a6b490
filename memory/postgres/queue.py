"""Jobs on Procrastinate, which schedules them and notices dead workers."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.worker import Worker

from midrun.common.cores import usable_cores
from midrun.common.events import EventLog
from midrun.common.retry import LONGEST_PAUSE
from midrun.common.tasks import log_failure
from midrun.common.trouble import Outage
from midrun.memory.database import Database, Job, JobKind, StoreError, Tx
from midrun.memory.store import unfinished_jobs

HEARTBEAT_SECONDS = 1
STALLED_SECONDS = 6
SWEEP_SECONDS = 1.5
POLL_SECONDS = 0.25
"""Retries and released locks send no notification."""
LANES_PER_SESSION = 4

CONNECTION_OPTIONS: dict[str, Any] = {
    "client_encoding": "utf8",  # A database in SQL_ASCII would otherwise give bytes for text.
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}

_TASK = "midrun.job"
_QUEUES: dict[JobKind, str] = {"normalize": "media", "ocr": "ocr", "run": "agent", "summarize": "agent"}
_deferring = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())

log = EventLog("midrun.queue")


def defer(connection: psycopg.Connection, job: Job, seconds: float = 0) -> None:
    """Inside the caller's transaction."""
    # A session's files share a few locks, so that one sender's flood cannot fill every worker.
    lock = f"files {job.session_id} {job.id % LANES_PER_SESSION}" if job.kind == "normalize" else f"{job.kind} {job.id}"
    at = datetime.now(UTC) + timedelta(seconds=seconds) if seconds else None
    task = _deferring.configure_task(_TASK, queue=_QUEUES[job.kind], lock=lock, schedule_at=at, connection=connection)
    try:
        task.defer(**job._asdict())
    except ConnectorException as error:  # Wrapped, a lost connection would pass for a fault of the message itself.
        raise error.__cause__ or error from None


async def work(db: Database, url: str, queues: Collection[str], perform: Callable[[Job], Awaitable[None]]) -> None:
    """Perform the jobs of the `media` and `agent` queues, as far as they are named, until cancelled."""
    connector = procrastinate.PsycopgConnector(
        conninfo=url, kwargs=CONNECTION_OPTIONS, min_size=1, max_size=5, timeout=3
    )
    app = procrastinate.App(connector=connector)
    running: Counter[int | None] = Counter()

    @app.task(name=_TASK, pass_context=True)
    async def run_job(context: procrastinate.JobContext, /, **job: Any) -> None:
        running.update([context.job.id])
        try:
            await perform(Job(**job))
        except Exception as error:  # The job ends here; the sweep defers whatever it has left undone.
            log_failure(error)
            if isinstance(error, Outage):  # It waits in the queue, where it holds no worker's slot.
                with suppress(StoreError):
                    await db.write(
                        _defer_later, Job(**job), error.retry_after or random.uniform(0.5, 1) * LONGEST_PAUSE
                    )
        finally:
            running.subtract([context.job.id])
            if not running[context.job.id]:
                del running[context.job.id]

    # Few media jobs at a time, so that a backlog stays in the queue, where any worker can take it.
    slots = {"media": usable_cores() + LANES_PER_SESSION, "ocr": 1} if "media" in queues else {}
    slots |= {"agent": 1000} if "agent" in queues else {}
    workers = [_worker(app, queue, concurrency) for queue, concurrency in slots.items()]
    stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def until_stopping() -> None:
        async with app.open_async():
            working = [_keep_working(worker, stopping) for worker in workers]
            await asyncio.gather(*working, _sweep(app, db, workers, running, stopping))

    # The connection pool can swallow a cancellation, so nothing that uses it is cancelled: it is asked to stop.
    task = asyncio.create_task(until_stopping(), name="workers")
    try:
        await asyncio.shield(task)
    finally:
        stopping.set_result(None)
        await asyncio.wait([task])


def _worker(app: procrastinate.App, queue: str, concurrency: int) -> Worker:
    return Worker(
        app,
        [queue],
        queue,
        concurrency,
        fetch_job_polling_interval=POLL_SECONDS if queue != "ocr" else 2,
        abort_job_polling_interval=3600,  # A stop reaches a run as a signal, and never aborts its job.
        shutdown_graceful_timeout=0,
        delete_jobs="always",
        install_signal_handlers=False,
        update_heartbeat_interval=HEARTBEAT_SECONDS,
        stalled_worker_timeout=10 * STALLED_SECONDS,
    )


async def _keep_working(worker: Worker, stopping: asyncio.Future[None]) -> None:
    """A worker stops when a heartbeat fails, as it does when PostgreSQL restarts."""
    while not stopping.done():
        running = asyncio.create_task(worker.run(), name=f"worker-{worker.worker_name}")  # type: ignore[no-untyped-call]
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
        worker.stop()  # type: ignore[no-untyped-call]
        try:
            await running
        except ConnectorException:
            log.warning("the worker lost PostgreSQL", extra={"queue": worker.worker_name})
        await asyncio.wait([stopping], timeout=0.5)


async def _sweep(
    app: procrastinate.App,
    db: Database,
    workers: list[Worker],
    running: Collection[int | None],
    stopping: asyncio.Future[None],
) -> None:
    """Put back the jobs of dead workers, and defer again any unfinished work that has lost its job."""
    idle_before: set[int] = set()
    while not (await asyncio.wait([stopping], timeout=SWEEP_SECONDS))[0]:
        try:
            stalled = await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS)
            held, lost = await db.read(_survey, [worker.worker_id for worker in workers if worker.worker_id])
            # A job that is ours but not running, twice in a row, is one whose end could not be recorded.
            idle = {job_id for job_id in held if job_id not in running}
            abandoned, idle_before = idle & idle_before, idle
            if lost:
                await db.write(_defer_all, lost)
            for job_id in {job.id for job in stalled if job.id} | abandoned:
                await app.job_manager.retry_job_by_id_async(job_id, retry_at=datetime.now(UTC))
        except (ConnectorException, StoreError):
            continue  # The server is away, or another worker's sweep was first.


def _survey(tx: Tx, worker_ids: list[int]) -> tuple[list[int], list[Job]]:
    jobs = tx.execute("SELECT id, args, worker_id, status FROM procrastinate_jobs WHERE status IN ('todo', 'doing')")
    held = [job_id for job_id, _, worker_id, status in jobs if status == "doing" and worker_id in worker_ids]
    scheduled = {Job(**args) for _, args, _, _ in jobs}
    return held, [job for job in unfinished_jobs(tx) if job not in scheduled]


def _defer_later(tx: Any, job: Job, seconds: float) -> None:
    defer(tx.connection, job, seconds)


def _defer_all(tx: Tx, jobs: list[Job]) -> None:
    for job in jobs:
        tx.defer(job)
