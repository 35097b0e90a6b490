"""Claims a session's run, has its agent drive it, and sees that the session is freed however that ends."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress

from opentelemetry import trace

from midrun.agent.agents import Agent
from midrun.agent.crash_loops import GIVE_UP_AFTER
from midrun.agent.run import PassedOn, Run, RunFailed, Shared, Stopped
from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import Claim, Ending, Replaced
from midrun.common import tracing
from midrun.common.events import EventLog
from midrun.common.redaction import redacted
from midrun.common.tasks import cancel_when
from midrun.memory import sessions
from midrun.memory.database import StoreError
from midrun.memory.sessions import UnknownSession

log = EventLog("midrun.runs")


class Runner:
    def __init__(self, shared: Shared, agents: Mapping[str, Agent]) -> None:
        self.agents = agents
        self._shared = shared
        self._db = shared.store.db
        self._backpressure = shared.backpressure

    async def run(self, run_id: int, session_id: int) -> None:
        with (
            suppress(Replaced, UnknownSession),
            self._db.signals.watch("inbox", session_id) as inbox_changed,
            self._db.signals.watch("stop", session_id) as stop_requested,
        ):
            async with self._backpressure.slot():
                claim = await self._db.write(run_transactions.claim_run, session_id, run_id, self._earlier_entries)
            if claim:
                run = Run(self._shared, claim, inbox_changed)
                with _span(run):
                    await self._see_through(run, claim, stop_requested)

    async def summarize(self, session_id: int) -> None:
        session = await self._db.read(sessions.table.get, session_id)
        if session and (agent := self.agents.get(session.agent)):
            await agent.summarize(self._db, session_id)

    def _earlier_entries(self, agent: str) -> int:
        return self._shared.manners[agent].earlier_entries

    async def _see_through(self, run: Run, claim: Claim, stop_requested: asyncio.Event) -> None:
        async def is_stopped() -> bool:
            return (await self._db.read(run_transactions.peek_inbox, claim.token)).stopped

        try:
            ending = await cancel_when(stop_requested, is_stopped, self._drive(run, claim))
            if not run.has_ended:
                await run.end(ending or Ending("stopped"))
        except asyncio.CancelledError:
            with suppress(Replaced, UnknownSession, StoreError):
                await self._db.write(run_transactions.forgive_run, claim.token)
            raise

    async def _drive(self, run: Run, claim: Claim) -> Ending:
        """Returns how to end the run, should its agent not have ended it."""
        try:
            if claim.run.stopping:
                raise Stopped
            if claim.run.attempts >= GIVE_UP_AFTER:
                raise RunFailed(f"given up after {claim.run.attempts} interrupted attempts")
            if (agent := self.agents.get(run.session.agent)) is None:
                raise RunFailed(f"the agent {run.session.agent!r} is no longer in the settings")
            await agent.drive(run)
        except Stopped:
            return Ending("stopped")
        except PassedOn:
            return Ending("completed")
        except RunFailed as failure:
            return self._failed(run, failure)
        except (Replaced, UnknownSession, StoreError):
            raise
        except Exception as error:
            log.exception("run failed", extra={"run": run.id})
            return self._failed(run, RunFailed(f"internal error: {type(error).__name__}"))
        return self._failed(run, RunFailed("the agent returned without finishing its run"))

    def _failed(self, run: Run, failure: RunFailed) -> Ending:
        notice = run.notice(failure.notice)
        error = redacted(str(failure), self._shared.manners[run.session.agent].step_rules.secrets)
        tracing.record_error(trace.get_current_span(), failure.status)
        return Ending(failure.status, notice=notice, error=error, flag=f"The agent could not answer: {error}")


def _span(run: Run) -> AbstractContextManager[object]:
    about = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.session.agent,
        "gen_ai.conversation.id": str(run.session.id),  # The key can be a phone number.
    }
    first = next((each.item.trace for each in run.messages), None)
    return tracing.span(f"invoke_agent {run.session.agent}", about, first)
