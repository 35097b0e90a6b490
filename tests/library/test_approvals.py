import asyncio
from contextlib import suppress

import pytest

import midrun
from midrun.agent.session import handoff
from midrun.agent.session.approvals import CannotDecide, UnknownApproval, decide
from midrun.agent.session.run_transactions import AWAITS_APPROVAL
from midrun.agent.tools.function import approval_rule
from midrun.agent.tools.step import DECLINED, MADE_ALREADY
from midrun.memory import approvals, views
from tests.library.shop_tools import refund

pytestmark = pytest.mark.both_databases

REFUND = ("refund", {"order": "1057", "amount": 80})
MADE = {"order": "1057", "amount": 80.0, "for": "c1"}


async def ask(shop, call=REFUND, **options):
    await shop.send("Please refund order 1057.", **options)
    (await shop.model.next_call()).call_tools(call)
    asked, _ = await shop.answer("A colleague has to approve it.", **options)
    assert asked.results[-1] == AWAITS_APPROVAL
    return next(reversed(await shop.db.read(approvals.waiting)), None)


async def state_of(shop, approval):
    return (await shop.db.read(approvals.table.get, approval.id)).state


async def test_a_call_waits_without_a_worker_survives_a_restart_and_runs_once(shop, model):
    await shop.start()
    approval = await ask(shop)
    assert (await shop.session()).run_id is None
    await shop.stop()
    await shop.start()
    assert shop.refunds == []
    deciders = [shop.db.write(decide, approval.id, True, name) for name in ("lead", "deputy")]
    outcomes = await asyncio.gather(*deciders, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == ["CannotDecide", "NoneType"]
    told = await model.next_call()
    assert (told.results[-1], shop.refunds) == ("Refunded.", [MADE])
    told.call_tools(REFUND)
    again, reply = await shop.answer("It is refunded.")
    assert (again.results[-1], reply.text, shop.refunds) == (MADE_ALREADY, "It is refunded.", [MADE])
    kept = await shop.db.read(approvals.table.get, approval.id)
    assert (kept.state, kept.decided_by) == ("used", "deputy" if outcomes[0] else "lead")
    assert (await shop.session()).flag is None


async def test_the_rule_lets_small_calls_through_and_a_repeat_asks_only_once(shop, model):
    await shop.start()
    await shop.send("Refund both.")
    (await model.next_call()).call_tools(
        ("refund", {"order": 1, "amount": 5}), REFUND, ("refund", {"amount": "80", "order": 1057})
    )
    call, _ = await shop.answer("One waits.")
    assert call.results == ["Refunded.", AWAITS_APPROVAL, AWAITS_APPROVAL]
    assert len(await shop.db.read(approvals.waiting)) == len(shop.refunds) == 1


@pytest.mark.parametrize("still_wanted", [True, False])
async def test_what_the_customer_has_written_since_is_read_first(shop, model, still_wanted):
    await shop.start()
    approval = await ask(shop)
    await shop.send("Thank you." if still_wanted else "No, do not.")
    await shop.answer("Fine.")
    await shop.db.write(decide, approval.id, True, "lead")
    call = await model.next_call()
    assert "has approved refund" in call.last
    assert shop.refunds == []
    if still_wanted:
        call.call_tools(REFUND)
        call = await model.next_call()
    call.answer("Done.")
    flag = (await shop.session()).flag
    assert (shop.refunds, await state_of(shop, approval)) == (([MADE], "used") if still_wanted else ([], "withdrawn"))
    assert (flag is None) if still_wanted else ("approved, but NOT run" in flag)


async def test_an_objection_that_is_unread_when_the_approval_comes_holds_the_call_back(shop, model):
    await shop.start()
    approval = await ask(shop)
    await shop.send("Is it on its way?")
    await model.next_call()
    await shop.db.write(decide, approval.id, True, "lead")
    told = await model.next_call()
    await shop.send("No, do not.")
    told.call_tools(REFUND)
    while "No, do not." not in (call := await model.next_call()).text:
        pass
    call.answer("I have left it.")
    await shop.session()
    assert shop.refunds == []


async def test_the_agent_can_withdraw_and_replace_a_call(shop, model):
    await shop.start()
    first = await ask(shop)
    await shop.send("Sorry, it is order 1042.")
    (await model.next_call()).call_tools(
        ("withdraw_request", {"tool": "refund"}), ("refund", {"order": "1042", "amount": 80})
    )
    await shop.answer("Changed.")
    [second] = await shop.db.read(approvals.waiting)
    with pytest.raises(CannotDecide, match="withdrawn"):
        await shop.db.write(decide, first.id, True, "lead")
    await shop.db.write(decide, second.id, True, "lead")
    await shop.answer("Done.")
    assert shop.refunds == [MADE | {"order": "1042"}]


async def test_a_rejected_call_is_not_run_nor_asked_for_again_in_that_run(shop, model):
    await shop.start()
    await shop.db.write(decide, (await ask(shop)).id, False, "lead")
    told = await model.next_call()
    assert "has rejected refund" in told.last
    told.call_tools(REFUND)
    (await model.next_call()).answer("[no reply]")  # A decision is never passed over in silence.
    call, reply = await shop.answer("It was refused.")
    assert (call.results[-1], reply.text) == (DECLINED, "It was refused.")
    assert shop.refunds == await shop.db.read(approvals.waiting) == []


async def test_an_approval_expires_and_the_customer_and_the_team_are_told(shop, model):
    await shop.start(approval_hours=1e-4)
    model.script = lambda call: call.answer(call.last) if call.results else call.call_tools(REFUND)
    await shop.send("Please refund order 1057.")
    while "Nobody approved refund" not in (await shop.reply()).text:
        pass
    assert "Nobody decided in time" in (await shop.session()).flag
    with pytest.raises(CannotDecide, match="expired"):
        await shop.db.write(decide, 1, True, "lead")
    assert shop.refunds == []


async def test_a_takeover_a_stop_and_an_erasure_each_keep_the_call_from_running(shop):
    await shop.start()
    approval = await ask(shop)
    await shop.db.write(handoff.take_over, approval.session_id, "lead")
    with pytest.raises(CannotDecide, match="Hand it back"):
        await shop.db.write(decide, approval.id, True, "lead")
    await shop.send(command="stop")
    assert await state_of(shop, approval) == "withdrawn"
    await shop.site.pipeline.store.erase([approval.session_id])
    with pytest.raises(UnknownApproval):
        await shop.db.write(decide, approval.id, True, "lead")


async def test_in_test_mode_a_call_shows_as_waiting_and_a_double_runs_in_a_tools_place(shop, model):
    await shop.start()
    assert await ask(shop, mode="test") is None
    await shop.send("Cancel 7 and 8.", mode="test")
    (await model.next_call()).call_tools(("cancel", {"order": "7"}), ("cancel", {"order": "8"}))
    call, _ = await shop.answer("Fine.", mode="test")
    assert call.results[-2:] == ["Order 7 has shipped", "Would cancel 8"]
    runs = (await shop.db.read(views.conversation, (await shop.session()).id)).runs
    assert [call.status for run in runs for call in run.calls] == ["waiting", "withheld", "withheld"]


@pytest.mark.parametrize(
    "rule", [lambda amount: amount > 50, lambda **given: given["amount"] > 50, lambda given: given["amount"] > 50]
)
def test_a_rule_takes_the_arguments_as_it_likes_and_a_broken_one_asks_a_person(rule):
    assert [approval_rule(rule, {"order": "1", "amount": amount}) for amount in (5, 80, "?")] == [False, True, True]


async def test_a_correction_in_the_same_run_replaces_a_functions_waiting_call(shop):
    async def answer(run):
        with suppress(midrun.AwaitingApproval):
            await run.call(refund, order=run.messages[-1].text, amount=80)
        if len(run.messages) == 1:
            await shop.send("1057")

    await shop.start(handler=answer)
    await shop.send("1042")
    await shop.reply()
    found = await shop.db.read(approvals.of_session, (await shop.session()).id)
    assert [("1057" in each.arguments, each.state) for each in found] == [(False, "withdrawn"), (True, "waiting")]
