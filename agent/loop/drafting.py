"""A reply that the built-in loop writes for a person to edit. It is no run: nothing is stored, sent or done."""

import asyncio
from contextlib import AsyncExitStack, suppress
from itertools import takewhile
from typing import TypeGuard

from midrun.agent.agents import Agent
from midrun.agent.loop import answers
from midrun.agent.loop.briefing import verified_facts
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.models.base import Context, ModelError
from midrun.agent.session.run_transactions import Claim, FencingToken, Replaced
from midrun.agent.tools import hand_to_person, withdraw
from midrun.agent.tools.base import Toolbox
from midrun.agent.tools.step import CallJob, StepRules, StepRunner
from midrun.common.redaction import redacted
from midrun.common.trouble import Outage
from midrun.memory import history, inbox, runs, sessions, tallies
from midrun.memory.database import Tx
from midrun.memory.store import Store
from midrun.memory.values import Answer, Entry, Message, Note, RunLog, Step

TASK = (
    "[A person of the support team is answering now. Write their next message to the sender, which they will check "
    "and send. Write only that message, in plain text and in the sender's language. You can look things up, but do "
    "nothing else, so claim nothing as done that is not.]"
)
NOT_NOW = "Not run: only look-ups are possible while writing for a person."

_ENTRIES = 600


class NoDraft(Exception):
    """The message says why."""


class _LookUps(StepRunner):
    """Its claim is on no run, so whatever a tool would record is refused, and with it every side effect."""

    async def _run_reads(self, jobs: list[CallJob]) -> None:
        for job in jobs:
            self._settle(job.call, "skipped", NOT_NOW)
            with suppress(Replaced):
                async with AsyncExitStack() as stack:
                    if await self._prepare(job, stack):
                        await self._dispatch(job, job.tool.run, "done")

    async def _run_effect(self, job: CallJob) -> None:
        self._settle(job.call, "skipped", NOT_NOW)


def can_draft(agent: Agent | None) -> TypeGuard[ModelLoop]:
    """A user's own function is called only for a run, and the built-in responder writes nothing of its own."""
    return isinstance(agent, ModelLoop) and agent.has_model


async def draft(agent: Agent | None, store: Store, rules: StepRules, session_id: int) -> str:
    """Raises NoDraft."""
    if not can_draft(agent):
        raise NoDraft("that takes the built-in loop, with a model")
    claim = await store.db.read(_claim_on_no_run, session_id)
    try:
        async with asyncio.timeout(agent.timeout):
            return await _write(agent, store, rules, claim)
    except TimeoutError:
        raise NoDraft(f"it gave none within {agent.timeout:g} s") from None
    except (ModelError, Outage, answers.Unusable) as error:
        raise NoDraft(redacted(str(error), rules.secrets).rstrip(".")) from None
    finally:
        if claim.session.mode == "live":
            await store.db.write(tallies.add_usage, claim.session.channel, claim.run.log.usage)


async def _write(agent: ModelLoop, store: Store, rules: StepRules, claim: Claim) -> str:
    assert agent.new_briefing
    session, began_after, steps = claim.session, claim.run.history_after, list[Entry]()
    acting = (hand_to_person.TOOL, withdraw.TOOL)
    tools = [tool for tool in await agent.toolbox.offered() if tool.read_only and tool not in acting]
    briefed = await agent.new_briefing().added_to(claim.history, began_after)
    task = Entry(max([began_after, *(each.id for each in claim.history)]) + 1, 0, Note(TASK))
    for _ in range(agent.max_steps):
        response = await agent.responder.respond(
            Context(
                agent.instructions,
                [*briefed, task, *steps],
                [tool.spec for tool in tools],
                claim.run.log.usage,
                session.id,
                session.summary,
                began_after,
                verified=verified_facts(claim.history),
            )
        )
        if not response.calls:
            if text := answers.parse(response.text, claim.history, task.id).text:
                return text
            raise NoDraft("it finds nothing to say")
        step = Step(response.calls, response.text, response.vendor)
        await _LookUps(store, claim, step, rules, _give_up).run_calls(list(step.calls), Toolbox(tools))
        steps.append(Entry(task.id, 0, step))
    raise NoDraft(f"it gave none in {agent.max_steps} steps")


async def _give_up(since: float, outage: Outage) -> None:
    raise NoDraft(str(outage))  # The person is waiting, and can write by themselves.


def _claim_on_no_run(tx: Tx, session_id: int) -> Claim:
    """History as a run would have it, with what is still unread."""
    if (session := sessions.table.get(tx, session_id)) is None:
        raise sessions.UnknownSession(session_id)
    entries = history.entries(tx, session.id, session.context_after, limit=_ENTRIES)
    unread = [each for each in reversed(inbox.newest(tx, session.id, _ENTRIES)) if each.state == "ready"]
    entries += [Entry(at, 0, each) for at, each in enumerate(unread, history.last_id(tx, session.id) + 1)]
    still_open = len(list(takewhile(lambda entry: not _is_answer(entry), reversed(entries))))
    began_after = entries[-still_open - 1].id if still_open < len(entries) else 0
    run = runs.Run(0, session.id, "running", None, 0, 0, None, began_after, None, RunLog(), None, 0, None, None)
    return Claim(FencingToken(session.id, 0, -1), session, run, entries)


def _is_answer(entry: Entry) -> bool:
    return isinstance(entry.value, Answer) or (isinstance(entry.value, Message) and entry.value.item.is_team_answer)
