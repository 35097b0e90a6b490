"""Trying again, with pauses that grow."""

import asyncio
from collections.abc import Awaitable, Callable
from math import inf
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential, wait_random

from midrun.common.work_clock import waiting

T = TypeVar("T")
E = TypeVar("E", bound=Exception)

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10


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
        sleep=_pause,
        reraise=True,
    )
    return await retrying(attempt)


async def _pause(seconds: float) -> None:
    with waiting():
        await asyncio.sleep(seconds)
