"""Why conversations wait for a person. A reason is a sentence, and its wording tells its kind."""

import re

ASKED_BY_AGENT = "The agent asked for a person"

_WAITS_FOR = re.compile(r"((?:Wrote again|Wrote meanwhile|Has had no answer|Assigned by .+), and waits for )(.+)\.")
_KINDS = {
    "The agent could not answer": "The agent could not answer",
    "No language model": "The agent could not answer",
    "The model's provider rejects": "The agent could not answer",
    "Check whether a reply": "A reply was not delivered",
    "A reply was not delivered": "A reply was not delivered",
    "its outcome is unknown": "A tool's outcome was unknown",
    "A file could not be read": "A file could not be read",
    "The answer is held up": "An outage",
    "A reply is held up": "An outage",
    "Nobody decided in time": "An approval expired",
    "was approved, but expired": "An approval expired",
    "was approved, but NOT run": "An approved call was not run",
    "Back in the queue": None,
}

TAKEN_OVER = "A person stepped in"
CROSSED = "Wrote meanwhile"


def waits_for(why: str, operator: str) -> str:
    return f"{why}, and waits for {operator}."


def only_waits(reason: str) -> bool:
    """It says no more than that whoever has the conversation owes an answer."""
    return bool(_WAITS_FOR.fullmatch(reason))


def readdressed(reason: str, operator: str) -> str:
    return f"{found[1]}{operator}." if (found := _WAITS_FOR.fullmatch(reason)) else reason


def kind_of(reason: str) -> str | None:
    """None for one that is no handoff, since the team has the conversation already."""
    if only_waits(reason):
        return None
    return next((kind for wording, kind in _KINDS.items() if wording in reason), ASKED_BY_AGENT)
