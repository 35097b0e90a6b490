"""A plain function as the agent."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

import pytest

import midrun
from tests.frameworks.shop_tools import cancel, lookup, refund
from tests.rig import KEY


class Pause:
    """Where a function waits until the test lets it go on."""

    def __init__(self):
        self._waiting = asyncio.Queue()

    async def __call__(self):
        self._waiting.put_nowait(go_on := asyncio.Event())
        await go_on.wait()

    async def reached(self):
        async with asyncio.timeout(60):
            return await self._waiting.get()

    async def skip(self):
        (await self.reached()).set()


@pytest.fixture
def pause():
    return Pause()


async def overtake(rig, pause, text="one more thing"):
    """A message arrives during the function's first call, and its second goes through."""
    first = await pause.reached()
    await rig.send(text)
    first.set()
    await pause.skip()


@dataclass
class Label:
    number: int
    due: date
    code: bytes
    file: midrun.File


@pytest.mark.both_databases
async def test_the_nth_call_gets_the_nth_result_with_its_type_and_files_across_a_kill(rig, pause):
    printed, seen = [], []

    @midrun.tool
    def print_label(order: int, photo: midrun.File, copies: int = 1) -> Label:
        printed.append(photo.read())
        return Label(len(printed), date(2027, 1, 4), b"\xff\x00", midrun.File(b"%d" % len(printed), "label.txt"))

    async def answer(run):
        photo = midrun.File(b"a photo")
        ways = [{"order": 7}, {"order": "7", "copies": 1}][:: -1 if seen else 1] + [{"order": 7}] * (len(seen) > 1)
        labels = [await run.call(print_label, photo=photo, **way) for way in ways]
        seen.append([(each.number, each.due.year, each.code, each.file.read()) for each in labels])
        await pause()
        return midrun.Reply("Here.", [labels[1].file])

    await rig.start_with(answer)
    await rig.send("Two labels")
    first = await pause.reached()
    await rig.send("No, three")
    first.set()
    await pause.reached()
    await rig.crash()
    await pause.skip()
    [file] = (await rig.idle()).replies[0].body.files
    labels = [(number, 2027, b"\xff\x00", b"%d" % number) for number in (1, 2, 3)]
    assert (seen, printed) == ([labels[:2], labels[:2], labels], [b"a photo"] * 3)
    assert (file.name, await rig.store.files.read(file.identity)) == ("label.txt", b"2")


async def by_gather(*calls):
    return await asyncio.gather(*calls)


async def by_task_group(*calls):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in calls]
    return [each.result() for each in tasks]


@pytest.mark.parametrize("together", [by_gather, by_task_group])
async def test_calls_made_together_read_in_parallel_and_act_one_by_one(rig, together):
    async def answer(run):
        asked = [(lookup, "1"), (lookup, "2"), (cancel, "3"), (cancel, "3")]
        return " ".join(await together(*[run.call(tool, order=order) for tool, order in asked]))

    await rig.start_with(answer)
    await rig.send("Go")
    for results in (["a", "b"], ["first"], ["c", "d"], ["second"]):
        tools = sorted([await rig.tools.get() for _ in results], key=lambda tool: tool.order)
        if results == ["first"]:
            await rig.send("Wait")
        for tool, result in zip(tools, results, strict=True):
            tool.finish(result)
    assert await rig.replies() == ["c d first second"]
    assert await rig.statuses() == [["done", "done", "done", "skipped", "done", "done", "done"]]


async def test_a_call_tried_again_after_the_callers_own_timeout_is_the_same_call(rig):
    limits = asyncio.Queue()

    async def answer(run):
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    limits.put_nowait(limit)
                    return await run.call(cancel, order="7")

    await rig.start_with(answer)
    await rig.send("Go")
    tool = await rig.tools.get()
    (await limits.get()).reschedule(0)
    await limits.get()
    tool.finish("Cancelled.")
    assert (await rig.replies(), rig.used) == (["Cancelled."], ["cancel 7"])


async def test_a_read_that_the_caller_gave_up_on_loses_no_message(rig, pause):
    async def answer(run):
        if len(run.messages) == 1:
            await pause()
            with suppress(TimeoutError):
                await asyncio.wait_for(run.read(), 0.01)
            await pause()
        return await run.call(cancel, order=run.messages[-1].text)

    await rig.start_with(answer)
    rig.finish_tools_at_once()
    await rig.send("1042")
    first = await pause.reached()
    say = await rig.send_voice()
    first.set()
    await pause.skip()
    say("1057")
    assert (await rig.replies(), rig.used) == (["cancel 1057 went well"], ["cancel 1057"])


async def test_a_task_left_over_from_an_earlier_call_of_the_function_cannot_act(rig, pause):
    strays, corrected = [], asyncio.Event()

    async def later(run):
        await corrected.wait()
        return await run.call(cancel, order="1042")

    async def answer(run):
        if not strays:
            strays.append(asyncio.create_task(later(run)))
        else:
            corrected.set()
            await asyncio.wait(strays)
        await pause()
        return "Done."

    await rig.start_with(answer)
    await rig.send("1042")
    await overtake(rig, pause)
    assert (await rig.replies(), rig.used, type(strays[0].exception())) == (["Done."], [], midrun.Superseded)


@pytest.mark.both_databases
@pytest.mark.parametrize("limit", [20, 0])
async def test_a_function_that_swallows_everything_still_sends_nothing_stale(rig, pause, limit):
    async def answer(run):
        await pause()
        for _ in range(3):
            with suppress(BaseException):
                return await run.call(cancel, order="+".join(each.text for each in run.messages))
        return "Cancelled, surely."

    await rig.start_with(answer, max_messages_per_run=limit)
    rig.finish_tools_at_once()
    await rig.send("1")
    await overtake(rig, pause, "2")
    assert (await rig.replies(), rig.used) == (["cancel 1+2 went well"], ["cancel 1+2"])
    assert await rig.statuses() == ([["skipped", "done"]] if limit else [["skipped"], ["done"]])


async def test_an_effect_is_not_repeated_by_the_run_that_goes_on_with_it(rig):
    async def answer(run):
        return " ".join([await run.call(cancel, order=each.text) for each in [*run.messages, midrun.Message("last")]])

    await rig.start_with(answer, max_messages_per_run=0)
    await rig.send("1")
    tool = await rig.tools.get()
    await rig.send("2")
    rig.on_tool = lambda use: use.finish(use.order)
    tool.finish("1")
    assert (await rig.replies(), rig.used) == (["1 2 last"], ["cancel 1", "cancel 2", "cancel last"])


async def test_an_unknown_outcome_is_raised_each_time_and_fails_the_run_if_uncaught(rig, pause):
    causes = []

    async def answer(run):
        try:
            await run.call(cancel, order="7")
        except midrun.ToolError as error:
            causes.append(type(error.__cause__))
        await pause()
        return await run.call(cancel, order="7") if len(causes) > 1 else "Stale."

    await rig.start_with(answer)
    rig.on_tool = lambda use: use.result.set_exception(OSError("reset"))
    await rig.send("Go")
    await overtake(rig, pause)
    [run] = await rig.runs()
    assert (run["status"], "outcome is unknown" in run["error"]) == ("failed", True)
    assert (rig.used, causes[0]) == (["cancel 7"], OSError)


async def test_messages_history_draft_edits_and_read(rig, pause):
    seen = []

    async def answer(run):
        await pause()
        new = await run.read() if len(seen) == 2 else []
        history = [(each.role, each.text) for each in run.history]
        seen.append(([each.text for each in run.messages], [each.text for each in new], history, run.draft))
        return f"Answer {len(seen)}"

    await rig.start_with(answer)
    await rig.send("Hello")
    await pause.skip()
    await rig.idle()
    await rig.send("1042", id="a")
    for fields in ({"text": "please"}, {"text": "1057", "edits": "a"}):
        go_on = await pause.reached()
        await rig.send(**fields)
        go_on.set()
    assert await rig.replies() == ["Answer 1", "Answer 3"]
    history = [("customer", "Hello"), ("agent", "Answer 1")]
    assert seen[1:] == [
        (["1042"], [], history, None),
        (["please", "1057"], ["1057"], history, midrun.Reply("Answer 2")),
    ]
    assert (await rig.runs())[1]["discarded_drafts"] == 1


@pytest.mark.both_databases
async def test_two_approvals_in_a_chain_repeat_no_effect_before_them(rig):
    async def answer(run):
        steps = [(cancel, "7"), (refund, "7"), (refund, "8")]
        return [await run.call(tool, order=order) for tool, order in steps][-1] + f" for {run.messages[0].text}"

    await rig.start_with(answer)
    rig.finish_tools_at_once()
    await rig.send("Ada")
    await rig.decide(True)
    await rig.idle()
    await rig.crash()
    await rig.decide(True)
    *notices, last = await rig.replies()
    assert (["approv" in each for each in notices], last) == ([True, True], "refund 8 went well for Ada")
    assert (rig.used, await rig.flag()) == (["cancel 7", "refund 7", "refund 8"], None)


async def test_a_rejected_call_is_not_asked_for_again_when_another_is_approved(rig):
    async def answer(run):
        outcomes = await asyncio.gather(*[run.call(refund, order=each) for each in "78"], return_exceptions=True)
        return " ".join(type(each).__name__ for each in outcomes)

    await rig.start_with(answer)
    rig.finish_tools_at_once()
    await rig.send("Both")
    await rig.decide(False)
    await rig.decide(True)
    assert await rig.replies() == ["AwaitingApproval AwaitingApproval", "Declined AwaitingApproval", "Declined str"]
    assert (rig.used, await rig.waiting()) == (["refund 8"], [])


async def test_a_waiting_call_can_be_withdrawn_and_an_uncaught_rejection_is_told(rig):
    async def answer(run):
        if run.messages[-1].text == "Never mind":
            return f"Withdrawn: {await run.withdraw(refund)}"
        return await by_task_group(run.call(refund, order="7"))

    await rig.start_with(answer)
    for text in ("Refund", "Never mind", "Refund after all"):
        await rig.send(text)
        await rig.idle()
    await rig.decide(False)
    asked, withdrawn, asked_again, declined = await rig.replies()
    assert (withdrawn, asked_again, declined != asked, rig.used) == ("Withdrawn: 1", asked, True, [])


async def unmarked():
    pass


async def cancelled():
    raise asyncio.CancelledError


async def returning(value):
    return value


async def exiting():
    raise SystemExit(1)


FAILURES = {
    "must return text, a midrun.Reply or None, not int": lambda run: returning(7),
    "'unmarked' is no tool": lambda run: run.call(unmarked),
    "order cannot be stored as JSON: it is a object": lambda run: run.call(cancel, order=object()),
    "belong in a midrun.File": lambda run: run.call(cancel, order=b"7"),
    "Invalid arguments. order: Field required": lambda run: run.call(cancel),
    "takes the reason as text": lambda run: run.hand_to_person(None),
    "raised CancelledError": lambda run: cancelled(),
    "raised SystemExit": lambda run: exiting(),
    "raised TimeoutError": lambda run: asyncio.wait_for(asyncio.Event().wait(), 0),
}


async def test_each_mistake_fails_its_own_run_and_names_its_cause(rig):
    async def answer(run):
        [message] = run.messages
        return await FAILURES[message.text](run)

    await rig.start_with(answer)
    for cause in FAILURES:
        await rig.send(cause)
        run = (await rig.runs())[-1]
        assert (run["status"], cause in run["error"]) == ("failed", True), run["error"]
    assert (len(await rig.replies()), rig.used) == (len(FAILURES), [])


async def test_a_timeout_fails_the_run_but_lets_the_effect_finish(rig):
    gave_up = asyncio.Event()

    async def answer(run):
        try:
            await run.call(cancel, order="7")
        finally:
            gave_up.set()

    await rig.start_with(answer, timeout=0.5)
    await rig.send("Go")
    tool = await rig.tools.get()
    await gave_up.wait()
    tool.finish("Cancelled.")
    [run] = await rig.runs()
    assert (run["status"], run["tool_calls"][0]["status"]) == ("out_of_budget", "done")


async def test_in_test_mode_an_effect_gives_its_test_result_or_its_doubles(rig):
    @midrun.tool(double=lambda order: {"would_ship": order})
    def ship(order: int):
        raise AssertionError

    async def answer(run):
        return f"{run.mode}: {await run.call(cancel, order='7')} {await run.call(ship, order=7)}"

    await rig.start_with(answer)
    await rig.send("Go", testing := replace(KEY, mode="test"))
    assert (await rig.replies(testing), rig.used) == (["test: Cancelled, in a test. {'would_ship': 7}"], [])


@pytest.mark.parametrize("seed", range(3))
async def test_whenever_messages_and_restarts_come_each_gets_its_effect_once(rig, seed):
    chance, made = random.Random(seed), []

    @midrun.tool
    async def note(text: str) -> str:
        made.append(text)
        await asyncio.sleep(chance.random() / 200)
        return text

    async def answer(run):
        together = chance.choice([by_gather, by_task_group])
        if chance.random() < 0.5:
            await run.read()
        return " ".join(await together(*[run.call(note, text=each.text) for each in run.messages]))

    await rig.start_with(answer, max_messages_per_run=chance.choice([2, 20]))
    sent = [str(number % 4) for number in range(20)]
    for text in sent:
        await rig.send(text)
        await (rig.restart() if chance.random() < 0.1 else asyncio.sleep(chance.random() / 100))
    assert (" ".join(await rig.replies()).split(), sorted(made)) == (sent, sorted(sent))
