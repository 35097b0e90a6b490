"""The agent loop: read the inbox, ask the model, run its tools, and answer only when nothing is waiting."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agent.agents import Agent
from agent.cycle import Cycle
from agent.lease import Ending
from agent.models.base import Context, Response
from agent.run import ActiveRun
from memory.values import Answer


class OutOfBudget(Exception):
    pass


class Budget:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.renew()

    def renew(self) -> None:
        self._steps = self._agent.max_steps
        self._deadline = time.monotonic() + self._agent.timeout

    def take_step(self) -> float:
        """Returns the seconds left."""
        self._steps -= 1
        if self._steps < 0:
            raise OutOfBudget(f"no answer after {self._agent.max_steps} steps")
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise OutOfBudget(f"no answer within {self._agent.timeout:g} s")
        return seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        since = time.monotonic()
        yield
        self._deadline += time.monotonic() - since


async def work(agent: Agent, run: ActiveRun) -> None:
    """Returns once the run has ended. If it raises, the caller ends the run."""
    budget = Budget(agent)
    while True:
        with budget.paused():
            arrived = await run.read_inbox()
        if run.stopped:
            await run.finish(Ending("stopped"))
            return
        if arrived:
            budget.renew()
        response = await _ask(agent, run, budget.take_step())
        if response is None:
            continue
        if response.calls:
            await Cycle(agent, run, response).carry_out()
        elif await run.finish(_answer(agent, run, response)):
            return


async def _ask(agent: Agent, run: ActiveRun, seconds: float) -> Response | None:
    """None if the call was cancelled, by news or by the clock."""
    context = Context(
        agent.instructions,
        list(run.history),
        [tool.spec for tool in await agent.toolbox.offered()],
        run.log.usage,
        run.session.summary,
        run.history_after,
    )
    try:
        async with asyncio.timeout(seconds):
            return await run.unless_news(agent.responder.respond(context))
    except TimeoutError:
        return None


def _answer(agent: Agent, run: ActiveRun, response: Response) -> Ending:
    summarize = agent.summarizer is not None and agent.summarizer.is_due(run.history)
    return Ending("completed", Answer(response.text, response.vendor), flag=response.flag, summarize=summarize)
