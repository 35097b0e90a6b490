"""Times as people write them, and the clock that they are played by."""

import re
from datetime import UTC, datetime
from itertools import accumulate

from dateutil import parser

from midrun.intake.recordings.values import DateOrder

_MAX_SECONDS = 1e11  # the year 5138; a larger number is a Unix time in milliseconds
_FIRST_UNIX_TIME = 1e9  # the year 2001; a smaller number counts from the recording's start
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")
_HAS_YEAR_OR_CLOCK = re.compile(r"\d{4}|\d[-/.]\d\d?[-/.]\d|\d:\d\d")
_ANY_DAY = datetime(2000, 1, 1)


def epoch_seconds(moment: datetime) -> float:
    """A time without a zone counts as UTC, so that gaps do not depend on the machine."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def moment_of(at: float | str) -> datetime | None:
    """Of a line's time, as it was recorded. None if it has no date."""
    if not isinstance(at, str):
        return datetime.fromtimestamp(at, UTC) if at >= _FIRST_UNIX_TIME else None
    return datetime.fromisoformat(at.upper())


def never_back(seconds: list[float]) -> list[float]:
    """A message stamped earlier than the one before it arrives at the same moment."""
    return list(accumulate(seconds, max))


def read_time(recorded: float | str, order: DateOrder | None) -> tuple[float | str, float]:
    """Return the time as seconds or in ISO form, and as seconds. Raises ValueError with the cause."""
    if isinstance(recorded, str):
        text = recorded.strip()
        if not _NUMBER.fullmatch(text):
            try:
                return text, epoch_seconds(datetime.fromisoformat(text.upper()))
            except ValueError:
                moment = _read_other_spelling(text, order)
                return moment.isoformat(), epoch_seconds(moment)
        recorded = float(text.replace(",", "."))
    if not abs(recorded) < _MAX_SECONDS:
        raise ValueError(f"{recorded} is not a usable number of seconds (is it milliseconds?)")
    return recorded, float(recorded)


def _read_other_spelling(text: str, order: DateOrder | None) -> datetime:
    unreadable = ValueError(f"{text[:60]!r} is neither seconds nor a time such as 2025-03-14T09:30:00")
    if len(text) > 60 or not _HAS_YEAR_OR_CLOCK.search(text):
        raise unreadable
    if re.match(r"\d{4}", text):
        order = "ymd"
    elif not order and re.match(r"\d\d?\.\d\d?\.\d{4}", text):
        order = "dmy"  # with dots, no locale puts the month first
    orders = [order] if order else ["dmy", "mdy"]
    try:
        readings = {
            parser.parse(text, default=_ANY_DAY, dayfirst=o == "dmy", yearfirst=o == "ymd", tzinfos=_offset)
            for o in orders
        }
    except (ValueError, ArithmeticError):
        raise unreadable from None
    if len(readings) > 1:
        raise ValueError(f"{text!r} can be read day first or month first; pass --date-order dmy or mdy")
    return readings.pop()


def _offset(_zone_name: str | None, offset: int | None) -> int | None:
    """Abbreviations such as CST are ambiguous, so only UTC and written offsets count."""
    return offset
