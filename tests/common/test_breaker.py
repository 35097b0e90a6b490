import time
from contextlib import suppress

import pytest

from midrun.common.breaker import Breaker
from midrun.common.trouble import Outage, OwnFault


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


async def passing():
    pass


def failing(calls, **kind):
    async def work():
        calls.append(1)
        raise Outage("down", **kind)

    return work


async def test_a_long_outage_costs_few_retries_and_blames_nobody(clock):
    breaker, calls = Breaker("model"), []
    for _ in range(600):
        for key in range(50):
            with suppress(Outage):
                await breaker.call(key, failing(calls))
        clock[0] += 1
    assert (len(calls) < 50 + 600 / 4, breaker.down.since) == (True, 1000)
    await breaker.call("a newcomer", passing)
    assert breaker.down is None


@pytest.mark.parametrize(
    ("kind", "blamed_at"), [({}, 7), ({"is_rate_limit": True}, None), ({"needs_person": True}, None)]
)
async def test_work_is_blamed_once_it_has_failed_for_a_minute_while_others_pass(clock, kind, blamed_at):
    breaker, blamed = Breaker("model"), []
    for attempt in range(12):
        try:
            await breaker.call("poison", failing([], **kind))
        except OwnFault:
            blamed.append(attempt)
        except Outage:
            await breaker.call("other", passing)
        clock[0] += 10
    assert next(iter(blamed), None) == blamed_at
