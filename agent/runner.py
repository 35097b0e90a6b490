"""Claims a session's run, has its agent drive it, and sees that the session is freed however that ends."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from midrun.agent.agents import Agent
from midrun.agent.backpressure import Backpressure
from midrun.agent.crash_loops import GIVE_UP_AFTER, Quarantine
from midrun.agent.notices import Notices, language_of
from midrun.agent.run import Run, RunFailed, Stopped
from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import Claim, Ending, Replaced
from midrun.common.tasks import cancel_when
from midrun.memory import runs, sessions
from midrun.memory.database import Database, StoreError
from midrun.memory.sessions import UnknownSession

log = logging.getLogger("midrun.runs")


class Runner:
    def __init__(
        self, db: Database, agents: Mapping[str, Agent], notices: Notices, backpressure: Backpressure, live_tools: bool
    ) -> None:
        """With `live_tools`, tools with side effects run in test mode too."""
        self._db = db
        self._agents = agents
        self._notices = notices
        self._backpressure = backpressure
        self._live_tools = live_tools
        self._quarantine = Quarantine()

    async def run(self, run_id: int) -> None:
        async with self._backpressure.slot():
            record = await self._db.read(runs.table.get, run_id)
        if record is None:
            return
        with (
            suppress(Replaced, UnknownSession),
            self._db.signals.watch("inbox", record.session_id) as inbox_changed,
            self._db.signals.watch("stop", record.session_id) as stop_requested,
        ):
            async with self._quarantine.slot(record.attempts):
                async with self._backpressure.slot():
                    claim = await self._db.write(run_transactions.claim_run, record.session_id, run_id)
                if claim:
                    run = Run(self._db, claim, inbox_changed, self._backpressure, self._live_tools)
                    await self._see_through(run, claim, stop_requested)

    async def summarize(self, session_id: int) -> None:
        session = await self._db.read(sessions.table.get, session_id)
        if session and (agent := self._agents.get(session.agent)):
            await agent.summarize(self._db, session_id)

    async def _see_through(self, run: Run, claim: Claim, stop_requested: asyncio.Event) -> None:
        async def is_stopped() -> bool:
            return (await self._db.read(run_transactions.peek_inbox, claim.token)).stopped

        try:
            ending = await cancel_when(stop_requested, is_stopped, self._drive(run, claim))
            if not run.has_ended:
                await run.end(ending or Ending("stopped"))
        except asyncio.CancelledError:
            with suppress(Replaced, UnknownSession, StoreError):
                await self._db.write(run_transactions.release_run, claim.token)
            raise

    async def _drive(self, run: Run, claim: Claim) -> Ending:
        """Returns how to end the run, should its agent not have ended it."""
        try:
            if claim.run.stopping:
                raise Stopped
            if claim.run.attempts >= GIVE_UP_AFTER:
                raise RunFailed(f"given up after {claim.run.attempts} interrupted attempts")
            if (agent := self._agents.get(run.session.agent)) is None:
                raise RunFailed(f"the agent {run.session.agent!r} is no longer in the settings")
            await agent.drive(run)
        except Stopped:
            return Ending("stopped")
        except RunFailed as failure:
            return self._failed(run, failure)
        except (Replaced, UnknownSession, StoreError):
            raise
        except Exception as error:
            log.exception("run failed", extra={"run": run.id})
            return self._failed(run, RunFailed(f"internal error: {type(error).__name__}"))
        return self._failed(run, RunFailed("the agent returned without finishing its run"))

    def _failed(self, run: Run, failure: RunFailed) -> Ending:
        return Ending(
            failure.status,
            notice=self._notices.get(failure.notice, language_of(run.last_message)),
            error=str(failure),
            flag=f"The agent could not answer: {failure}",
            rejected=failure.rejected,
        )
