"""Work that may be what keeps crashing the process. Attempts are counted in the store before they start."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext

SUSPECT_AFTER = 2
GIVE_UP_AFTER = 5


class Quarantine:
    """Lets suspects through one at a time, so that work which only shared a crash is not blamed for the next."""

    def __init__(self) -> None:
        self._alone = asyncio.Lock()

    def slot(self, earlier_attempts: int) -> AbstractAsyncContextManager[None]:
        return self._alone if earlier_attempts >= SUSPECT_AFTER else nullcontext()
