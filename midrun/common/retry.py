"""Trying again, with pauses that grow."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from math import inf
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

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

    A pause is as long as the work has been failing. An error's own `retry_after` replaces the pause.
    `on_failure` is called before each pause.
    """
    started_at = failing_since = began_at = time.monotonic()
    try:
        return await work()  # Every turn comes through here, and nearly all need no second try.
    except on as error:
        first_failure = [error]

    def error_of(state: RetryCallState) -> E:
        return state.outcome.exception()  # type: ignore[union-attr, return-value]

    async def before_pause(state: RetryCallState) -> None:
        if (reporting := on_failure(error_of(state))) is not None:
            await reporting

    def pause_after(state: RetryCallState) -> float:
        nonlocal failing_since
        now = time.monotonic()
        if now - began_at > longest_pause:  # It had been working, as a poll loop does, so this failure is a new one.
            failing_since = now
        seconds = min(max(now - failing_since, FIRST_PAUSE), longest_pause)
        # Jitter keeps work that failed together from coming back together.
        return getattr(error_of(state), "retry_after", None) or seconds * random.uniform(0.8, 1)

    async def attempt() -> T:
        nonlocal began_at
        if first_failure:
            raise first_failure.pop()
        began_at = time.monotonic()
        return await work()

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(on),
        wait=pause_after,
        stop=lambda state: state.attempt_number > retries or time.monotonic() - started_at > seconds,
        before_sleep=before_pause,
        sleep=_pause,
        reraise=True,
    )
    return await retrying(attempt)


async def _pause(seconds: float) -> None:
    with waiting():
        await asyncio.sleep(seconds)
