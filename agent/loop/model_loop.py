"""The built-in loop: read the inbox, ask the model, run its tools, and answer only when nothing is waiting."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from midrun.agent.loop import answers
from midrun.agent.loop.briefing import Briefing, verified_facts
from midrun.agent.loop.budget import Budget
from midrun.agent.loop.builtin_responder import BuiltinResponder
from midrun.agent.loop.summary import Summarizer
from midrun.agent.loop.wording import DRAFT_NOT_SENT, MORE_WAITING
from midrun.agent.models.base import CapSpent, Context, ModelError, Responder, Response
from midrun.agent.run import Run, RunFailed
from midrun.agent.tools.base import Toolbox
from midrun.common.events import EventLog
from midrun.common.retry import retry
from midrun.common.trouble import GIVE_UP_HOURS, Outage
from midrun.common.work_clock import waiting
from midrun.memory.database import Database
from midrun.memory.values import Answer, Entry, Mode, ModelCall, Note, Step, ToolCall

ReportOutage = Callable[[float, Outage], Awaitable[None]]

log = EventLog("midrun.runs")


@dataclass(frozen=True)
class ModelLoop:
    name: str
    responder: Responder
    instructions: str = ""
    toolbox: Toolbox = field(default_factory=Toolbox)
    summarizer: Summarizer | None = None
    max_steps: int = 12
    timeout: float = 180
    test_retries: int = 5
    """In test mode somebody is waiting for the result, so an outage is not waited out."""
    new_briefing: Callable[[], Briefing] | None = None
    headings: Callable[[], list[str]] = list
    """What its knowledge is about, for whoever wonders what to ask."""

    @property
    def has_model(self) -> bool:
        return not isinstance(self.responder, BuiltinResponder)

    async def drive(self, run: Run) -> None:
        run.log.model = self.responder.name
        budget, draft = Budget(self.max_steps, self.timeout), None
        briefing = self.new_briefing() if self.new_briefing else None
        with budget.clock.running():
            while True:
                if await run.read():
                    budget.renew()
                if approved := await self.approved_calls(run):
                    await run.call_tools(Step(approved), self.toolbox)
                    continue
                budget.take_step()
                response = await self._ask(run, await self._context(run, briefing, draft), budget)
                if response is None:
                    continue
                if response.calls:
                    await run.call_tools(Step(response.calls, response.text, response.vendor), self.toolbox)
                elif complaint := await self._finish(run, response):
                    run.log.model_calls[-1].outcome = "discarded"
                    draft = Entry(run.entries[-1].id, run.id, Note(complaint))
                else:
                    return

    async def summarize(self, db: Database, session_id: int) -> None:
        if self.summarizer:
            await self.summarizer.fold(db, session_id)

    async def respond(self, context: Context, mode: Mode, report: ReportOutage) -> Response:
        """One response, waiting out any outage on no clock. Raises ModelError."""
        since = time.time()

        async def on_failure(outage: Outage) -> None:
            if mode == "test" and outage.needs_person:
                raise outage
            await report(since, outage)

        try:
            retries = self.test_retries if mode == "test" else inf
            respond = partial(self.responder.respond, context)
            return await retry(respond, Outage, retries=retries, seconds=GIVE_UP_HOURS * 3600, on_failure=on_failure)
        except Outage as outage:
            raise ModelError(str(outage)) from None

    async def approved_calls(self, run: Run) -> list[ToolCall]:
        """One that an agent consulted as a tool had asked for is left to the model, which has to consult it again."""
        calls = await run.approved_calls()
        names = {tool.spec.name for tool in await self.toolbox.offered()} if calls else set()
        return [call for call in calls if call.name in names]

    async def _finish(self, run: Run, response: Response) -> str | None:
        """Returns what to tell the model if its answer was not sent."""
        try:
            # Without a model the text quotes the sender, whose links must stay text.
            answer = (
                answers.parse(response.text, run.entries, run.began_after) if self.has_model else Answer(response.text)
            )
        except answers.Unusable as unusable:
            return str(unusable)
        summarize = self.summarizer is not None and self.summarizer.is_due(run.session.id, run.entries)
        if await run.finish(replace(answer, vendor=response.vendor), flag=response.flag, summarize=summarize):
            return None
        return DRAFT_NOT_SENT.format(draft=response.text)

    async def _context(self, run: Run, briefing: Briefing | None, draft: Entry | None) -> Context:
        with waiting():  # The embedding model may be loading.
            history = await history_for_model(run, briefing, draft)
        tools, session = [tool.spec for tool in await self.toolbox.offered()], run.session
        context = Context(
            self.instructions, history, tools, run.log.usage, session.id, session.summary, run.began_after
        )
        return replace(context, verified=verified_facts(run.entries))

    async def _ask(self, run: Run, context: Context, budget: Budget) -> Response | None:
        """None if the call was cancelled, by a message or by the clock."""
        record = ModelCall(time.time(), 0, "cancelled")
        try:
            async with budget.clock.enforced():
                response = await run.cancel_on_message(self.respond(context, run.session.mode, run.report_outage))
            record.outcome = "used" if response else "cancelled"
            return response
        except TimeoutError:
            record.outcome, budget.ran_out_in_model_call = "failed", True
            return None
        except CapSpent as error:
            record.outcome = "failed"
            raise RunFailed(str(error), "out_of_budget", notice="left_for_person") from None
        except ModelError as error:
            record.outcome = "failed"
            log.warning("model failed", extra={"run": run.id, "cause": error.cause})
            raise RunFailed(str(error)) from None
        finally:
            record.ended_at = time.time()
            run.log.model_calls.append(record)


async def history_for_model(run: Run, briefing: Briefing | None, draft: Entry | None) -> list[Entry]:
    """The run's entries, with the notes that are never stored."""
    history = await briefing.added_to(run.entries, run.began_after) if briefing else list(run.entries)
    if draft:
        history = sorted([*history, draft], key=lambda entry: entry.id)
    if run.more_waiting:
        history.append(Entry(max(history[-1].id, run.began_after + 1), run.id, Note(MORE_WAITING)))
    return history
