"""Short forms of the fault runs in scripts/."""

import pytest

from scripts.faults.crash_run import crash_run
from scripts.faults.fault_run import fault_run
from scripts.faults.trouble_run import trouble_run

pytestmark = pytest.mark.faults


@pytest.mark.parametrize(("handler", "approvals"), [(False, False), (False, True), (True, False), (True, True)])
async def test_nothing_is_lost_and_each_effect_is_made_once_across_kills(handler, approvals):
    assert await crash_run(kills=6, handler=handler, approvals=approvals) == []


async def test_nothing_is_lost_on_postgres_under_faults(postgres):
    assert await fault_run(messages=400, rate=20) == []


async def test_the_fault_run_notices_when_the_epoch_check_is_removed(postgres):
    problems = await fault_run(messages=400, rate=20, without_epoch_check=True)
    assert any("replaced worker" in problem for problem in problems)


@pytest.mark.parametrize("on_postgres", [False, True])
async def test_nothing_is_lost_or_left_unanswered_through_outages(postgres, on_postgres):
    assert await trouble_run(messages=300, postgres=on_postgres, longest=6, ways=7, seed=2 + on_postgres) == []
