"""Trying again, with pauses that grow."""

from collections.abc import Awaitable, Callable
from math import inf
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential, wait_random

T = TypeVar("T")
E = TypeVar("E", bound=Exception)

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10


class Outage(Exception):
    """Something outside has failed, and may work later. The cause is safe to log."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


async def retry(
    work: Callable[[], Awaitable[T]],
    on: type[E] | tuple[type[E], ...],
    *,
    retries: float = inf,
    seconds: float = inf,
    longest_pause: float = LONGEST_PAUSE,
    on_failure: Callable[[E], Awaitable[None] | None] = lambda _: None,
) -> T:
    """Repeat `work` while it raises `on`, and raise its last error once `retries` or `seconds` are spent.

    An error's own `retry_after` replaces the pause. `on_failure` is called before each pause.
    """
    # Jitter keeps work that failed together from coming back together.
    backoff = wait_exponential(FIRST_PAUSE, longest_pause) + wait_random(0, min(FIRST_PAUSE, longest_pause) / 2)

    def error_of(state: RetryCallState) -> E:
        return state.outcome.exception()  # type: ignore[union-attr, return-value]

    async def before_pause(state: RetryCallState) -> None:
        if (reporting := on_failure(error_of(state))) is not None:
            await reporting

    async def attempt() -> T:  # Tenacity awaits only what is declared async, which a lambda is not.
        return await work()

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(on),
        wait=lambda state: getattr(error_of(state), "retry_after", None) or backoff(state),
        stop=lambda state: state.attempt_number > retries or (state.seconds_since_start or 0) > seconds,
        before_sleep=before_pause,
        reraise=True,
    )
    return await retrying(attempt)


def retry_after(header: str | None) -> float | None:
    """The seconds of a `Retry-After` header, up to an hour."""
    return min(float(header), 3600) if header and header.replace(".", "", 1).isdecimal() else None
