"""What it means for a run that the user's code has raised."""

from midrun.agent.run import RunFailed
from midrun.agent.session.run_transactions import Replaced
from midrun.agent.text import cut
from midrun.common.events import EventLog
from midrun.common.trouble import Outage, outage_for_status
from midrun.memory.database import StoreError
from midrun.memory.sessions import UnknownSession

NO_CONNECTION = ("APIConnectionError", "ModelConnectionError")
"""As the providers' clients and the frameworks name it. They share no base class."""

log = EventLog("midrun.handler")


def causes_of(error: BaseException) -> list[BaseException]:
    """A task group wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for each in error.exceptions for cause in causes_of(each)]
    return [error]


def failure_of(name: str, error: BaseException, run_id: int) -> Exception:
    if isinstance(error, RunFailed | Replaced | UnknownSession | StoreError):
        return error
    log.error("the handler failed", exc_info=error, extra={"run": run_id})
    return RunFailed(f"{name} raised {type(error).__name__}: {cut(str(error), 500)}")


def model_outage(error: BaseException | None) -> Outage | None:
    """For an error of a model's server that can pass. Its text is left out, since it can quote the key."""
    while error:
        status = getattr(error, "status_code", None)
        if isinstance(status, int) and (status in (401, 402, 403, 408, 429) or status >= 500):
            return outage_for_status(status, f"the model's server answered HTTP {status}", None)
        if any(each.__name__ in NO_CONNECTION for each in type(error).__mro__):
            return Outage("cannot reach the model")
        error = error.__cause__
    return None
