"""The built-in loop: read the inbox, ask the model, run its tools, and answer only when nothing is waiting."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from midrun.agent.loop.budget import Budget
from midrun.agent.loop.summary import Summarizer
from midrun.agent.models.base import CapSpent, Context, ModelError, Rejected, Responder, Response
from midrun.agent.run import Run, RunFailed
from midrun.agent.tools.base import Toolbox
from midrun.memory.database import Database
from midrun.memory.values import Answer, Entry, ModelCall, Note, Step

DRAFT_NOT_SENT = (
    "You drafted this reply, but it was NOT sent, because more messages arrived:\n{draft}\n"
    "Write one new reply that takes the messages below into account."
)

log = logging.getLogger("midrun.runs")


@dataclass(frozen=True)
class ModelLoop:
    name: str
    responder: Responder
    instructions: str = ""
    toolbox: Toolbox = field(default_factory=Toolbox)
    summarizer: Summarizer | None = None
    max_steps: int = 12
    timeout: float = 180

    async def drive(self, run: Run) -> None:
        run.log.model = self.responder.name
        budget, draft = Budget(self.max_steps, self.timeout), None
        while True:
            with budget.paused():
                if await run.read():
                    budget.renew()
            response = await self._ask(run, draft, budget.take_step())
            if response is None:
                continue
            if response.calls:
                await run.call_tools(Step(response.calls, response.text, response.vendor), self.toolbox)
                continue
            summarize = self.summarizer is not None and self.summarizer.is_due(run.entries)
            if await run.finish(Answer(response.text, response.vendor), flag=response.flag, summarize=summarize):
                return
            run.log.model_calls[-1].outcome = "discarded"
            draft = Entry(run.entries[-1].id, run.id, Note(DRAFT_NOT_SENT.format(draft=response.text)))

    async def summarize(self, db: Database, session_id: int) -> None:
        if self.summarizer:
            await self.summarizer.fold(db, session_id)

    async def _ask(self, run: Run, draft: Entry | None, seconds: float) -> Response | None:
        """None if the call was cancelled, by a message or by the clock."""
        history = sorted([*run.entries, draft], key=lambda entry: entry.id) if draft else list(run.entries)
        tools = [tool.spec for tool in await self.toolbox.offered()]
        context = Context(self.instructions, history, tools, run.log.usage, run.session.summary, run.began_after)
        record = ModelCall(time.time(), 0, "cancelled")
        try:
            async with asyncio.timeout(seconds):
                response = await run.cancel_on_message(self.responder.respond(context))
            record.outcome = "used" if response else "cancelled"
            return response
        except TimeoutError:
            record.outcome = "failed"
            return None
        except ModelError as error:
            record.outcome = "failed"
            raise _failure(run, error) from None
        finally:
            record.ended_at = time.time()
            run.log.model_calls.append(record)


def _failure(run: Run, error: ModelError) -> RunFailed:
    if isinstance(error, CapSpent):
        return RunFailed(str(error), "out_of_budget", notice="left_for_person")
    log.warning("model failed", extra={"run": run.id, "cause": error.cause})
    return RunFailed(str(error), rejected=isinstance(error, Rejected))
