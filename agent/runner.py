"""Claims a session's run, drives the loop, and sees that the session is freed however it ends."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from agent import lease, loop
from agent.agents import Agent
from agent.attempts import GIVE_UP_AFTER, Suspects
from agent.flood import Flood
from agent.lease import Ending, Replaced
from agent.models.base import CapSpent, ModelError, Rejected
from agent.notices import Notices, language_of
from agent.run import ActiveRun
from memory import runs, sessions
from memory.database import Database, StoreError
from memory.runs import Status
from memory.sessions import UnknownSession

log = logging.getLogger("midrun.runs")


class Runner:
    def __init__(self, db: Database, agents: Mapping[str, Agent], notices: Notices) -> None:
        self.flood = Flood()
        self._db = db
        self._agents = agents
        self._notices = notices
        self._suspects = Suspects()

    async def run(self, run_id: int) -> None:
        async with self.flood.turn():
            run = await self._db.read(runs.table.get, run_id)
        if run is None:
            return
        with suppress(Replaced, UnknownSession), self._db.signals.watch("inbox", run.session_id) as news:
            async with self._suspects.turn(run.attempts):
                async with self.flood.turn():
                    claim = await self._db.write(lease.claim, run.session_id, run_id)
                if claim:
                    await self._drive(ActiveRun(self._db, claim, news, self.flood), claim.run.attempts)

    async def summarize(self, session_id: int) -> None:
        session = await self._db.read(sessions.table.get, session_id)
        agent = self._agents.get(session.agent) if session else None
        if agent and agent.summarizer:
            await agent.summarizer.fold(self._db, session_id)

    async def _drive(self, run: ActiveRun, earlier_attempts: int) -> None:
        try:
            if ending := await self._work(run, earlier_attempts):
                await run.finish(ending)
        except asyncio.CancelledError:
            with suppress(Replaced, UnknownSession, StoreError):
                await self._db.write(lease.release, run.lease)
            raise

    async def _work(self, run: ActiveRun, earlier_attempts: int) -> Ending | None:
        """Returns how to end the run if the loop did not end it."""
        agent = self._agents.get(run.session.agent)
        if agent is None:
            return self._failure(run, f"the agent {run.session.agent!r} is no longer in the settings")
        if earlier_attempts >= GIVE_UP_AFTER:
            return self._failure(run, f"given up after {earlier_attempts} interrupted attempts")
        run.log.model = agent.responder.name
        try:
            await loop.work(agent, run)
        except loop.OutOfBudget as error:
            return self._failure(run, str(error), "out_of_budget")
        except CapSpent as error:
            return self._failure(run, str(error), "out_of_budget", notice="left_for_person")
        except ModelError as error:
            log.warning("model failed", extra={"run": run.lease.run_id, "cause": error.cause})
            return self._failure(run, str(error), rejected=isinstance(error, Rejected))
        except (Replaced, UnknownSession, StoreError):
            raise
        except Exception as error:
            log.exception("run failed", extra={"run": run.lease.run_id})
            return self._failure(run, f"internal error: {type(error).__name__}")
        return None

    def _failure(
        self,
        run: ActiveRun,
        error: str,
        status: Status = "failed",
        notice: str = "failed",
        rejected: bool = False,
    ) -> Ending:
        text = self._notices.get(notice, language_of(run.last_message))
        return Ending(status, notice=text, error=error, flag=f"The agent could not answer: {error}", rejected=rejected)
