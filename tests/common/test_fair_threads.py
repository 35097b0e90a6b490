import asyncio
import threading

import pytest

from midrun.common.fair_threads import FairThreads, working_for
from midrun.common.work_clock import work_limit


@pytest.fixture
async def workers():
    workers = FairThreads(1, "test")
    yield workers
    await workers.close()


async def submit(workers, job, note_seconds):
    task = asyncio.create_task(workers.run(job, note_seconds))
    await asyncio.sleep(0)  # one turn of the loop, in which the task queues its job
    return task


async def test_a_short_note_passes_a_long_one(workers):
    gate, order = threading.Event(), []
    tasks = [
        await submit(workers, lambda _: gate.wait(), 0),
        await submit(workers, lambda _: order.append("hour"), 3600),
        await submit(workers, lambda _: order.append("note"), 3),
    ]
    gate.set()
    await asyncio.gather(*tasks)
    assert order == ["note", "hour"]


async def test_cancelling_stops_a_running_job_and_drops_a_waiting_one(workers):
    started, events = threading.Event(), []

    def run_until_stopped(stop):
        started.set()
        events.append(("stopped", stop.wait(30)))

    running = await submit(workers, run_until_stopped, 0)
    waiting = await submit(workers, lambda _: events.append("ran"), 1)
    await asyncio.to_thread(started.wait)
    for task in (waiting, running):
        task.cancel()
        await asyncio.wait([task])
    await workers.run(lambda _: None, 2)
    assert events == [("stopped", True)]


async def test_a_failure_reaches_its_caller_and_the_thread_goes_on(workers):
    with pytest.raises(ZeroDivisionError):
        await workers.run(lambda _: 1 / 0, 1)
    assert await workers.run(lambda _: "next", 1) == "next"


async def test_a_newcomer_starts_at_once_and_later_ones_pass_a_noisy_owners_backlog(workers):
    gates, order = {"noisy": threading.Event(), "second": threading.Event()}, []

    async def submit_for(owner):
        with working_for(owner):
            return await submit(workers, lambda _: order.append(owner) or owner not in gates or gates[owner].wait(), 0)

    tasks = [await submit_for(owner) for owner in ("noisy", "noisy", "noisy", "second", "third")]
    gates["second"].set()
    await asyncio.gather(*tasks[3:])
    assert sorted(order) == ["noisy", "second", "third"]
    gates["noisy"].set()
    await asyncio.gather(*tasks)


async def test_waiting_for_a_thread_spends_no_time_limit_but_working_does(workers):
    blocker = await submit(workers, lambda abandoned: abandoned.wait(0.5), 0)
    async with work_limit(0.25):
        assert await workers.run(lambda _: "done") == "done"
    await blocker
    with pytest.raises(TimeoutError):
        async with work_limit(0.05):
            await workers.run(lambda abandoned: abandoned.wait(30))
