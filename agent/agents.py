"""An agent, wired up and ready to run."""

from typing import Protocol

from midrun.agent.run import Run
from midrun.memory.database import Database


class Agent(Protocol):
    """Whatever drives runs: the built-in loop, or any other."""

    async def drive(self, run: Run) -> None:
        """Work until `run.finish` has taken an answer. If this raises, the sender is told and a person is asked.

        A new message does not cancel it. A stop or a shutdown does, once a call with side effects has finished.
        """

    async def summarize(self, db: Database, session_id: int) -> None:
        """Called off the reply path, after a run that finished with `summarize`."""
