"""The steps and the time that a run has for each message."""

from midrun.agent.run import RunFailed
from midrun.common.work_clock import WorkClock


class Budget:
    def __init__(self, max_steps: int, seconds: float) -> None:
        self.clock = WorkClock(seconds)
        self._max_steps = self._steps = max_steps
        self._seconds = seconds
        self.ran_out_in_model_call = False

    def renew(self) -> None:
        self._steps, self.ran_out_in_model_call = self._max_steps, False
        self.clock.restart()

    def take_step(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise RunFailed(f"no answer after {self._max_steps} steps", "out_of_budget")
        if self.clock.left <= 0 or self.ran_out_in_model_call:
            cause = ": the model had not answered its last call" * self.ran_out_in_model_call
            raise RunFailed(f"no answer within {self._seconds:g} s{cause}", "out_of_budget")
