"""The kinds of failure outside midrun. `docs/trouble.md` gives the policy."""

GIVE_UP_HOURS = 24
"""For how long a message or a reply waits out an outage."""


class Trouble(Exception):
    """An expected failure. Its message names the cause, and is safe to log."""


class Outage(Trouble):
    """A dependency has failed. The work stays stored, and is tried again."""

    def __init__(
        self, cause: str, retry_after: float | None = None, *, needs_person: bool = False, is_rate_limit: bool = False
    ) -> None:
        """`needs_person`: it will not pass by itself, as a revoked key or spent credit does not."""
        super().__init__(cause)
        self.retry_after = retry_after
        self.needs_person = needs_person
        self.is_rate_limit = is_rate_limit


class OwnFault(Trouble):
    """One piece of work keeps failing while the dependency serves others."""


def outage_for_status(status: int, cause: str, retry_after: str | None) -> Outage:
    """For an HTTP response, with its `Retry-After` header."""
    seconds = min(float(retry_after), 3600) if retry_after and retry_after.replace(".", "", 1).isdecimal() else None
    return Outage(cause, seconds, needs_person=status in (401, 402, 403), is_rate_limit=status == 429)
