"""What the channels that read raw JSON have in common."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

from midrun.common.events import EventLog
from midrun.intake.channel import Arrival, Incoming
from midrun.intake.session_keys import Origin
from midrun.memory.table import dump, load
from midrun.memory.values import Command, Item, Kind, Press

UNREADABLE = "[A message that could not be read]"
DELETED = "[This message was deleted]"
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
"""What reading a payload of an unexpected shape raises."""

_COMMANDS: dict[str, Command] = {f"/{command}": command for command in get_args(Command)}
_KINDS: dict[str, Kind] = {"audio": "voice", "video": "voice", "image": "image"}

log = EventLog("midrun.intake")


@dataclass(frozen=True)
class Skipped:
    """Part of a payload that is understood, and is nothing for an agent."""

    why: str


def parse_object(raw: bytes | str) -> dict[str, Any]:
    """Raises ValueError."""
    try:
        # Half a surrogate pair cannot be stored.
        found = json.loads(json.dumps(json.loads(raw), ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        found = None
    if not isinstance(found, dict):
        raise ValueError("not a JSON object")
    return found


def unreadable(channel: str) -> Skipped:
    """For use while handling one of MALFORMED. Refused, the payload would only be delivered again."""
    log.warning("payload unreadable", exc_info=True, extra={"channel": channel})
    return Skipped("unreadable")


def arrivals_in(found: Iterable[Arrival | Skipped]) -> list[Arrival]:
    return [each for each in found if not isinstance(each, Skipped)]


def checked(origin: Origin, item: Item) -> Incoming:
    """Raises ValueError if the payload gave a field of the wrong type."""
    return Incoming(origin, load(Item, dump(item)))


def command_in(text: str) -> Command | None:
    return _COMMANDS.get(text.strip().lower())


def kind_of(mime: str) -> Kind:
    return _KINDS.get(mime.partition("/")[0], "file")


def button_value(reply_id: int, choice: int) -> str:
    return f"midrun:{reply_id}:{choice}"


def press_in(value: str) -> Press | None:
    """None for a button that is not one of ours."""
    match = re.fullmatch(r"midrun:([0-9]{1,18}):([0-9]{1,4})", value)
    return Press(int(match[1]), int(match[2])) if match else None
