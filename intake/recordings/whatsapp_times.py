"""The timestamps of a WhatsApp export, which follow the phone's locale and say nothing about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from midrun.intake.recordings import whatsapp_wording as wording
from midrun.intake.recordings.source import Source
from midrun.intake.recordings.values import DateOrder

_GAP = rf"[\s{wording.INVISIBLE}]*+"
_DATE = rf"""(?P<first>\d{{1,4}}) {_GAP} (?P<separator>[-./年]) {_GAP} (?P<second>\d\d?) {_GAP} [-./月] {_GAP}
    (?P<third>\d{{4}}|\d\d?) (?!\d)"""
_CLOCK = r"(?P<hour>\d\d?) (?:[:.]|\s?h\s?) (?P<minute>\d\d) (?:[:.](?P<seconds>\d\d))?"
_WORDS = r"[^\d\[\]:\n]{0,24}?"  # "klo", "à", "p. m.", "下午", or just a comma
_MOMENT = rf"{_DATE} (?P<before>{_WORDS}) {_CLOCK} (?P<after>{_WORDS})"
ANDROID = re.compile(rf"{_GAP} {_MOMENT} \s[{wording.INVISIBLE}]*[-–—](?:\s|$)", re.VERBOSE)
IOS = re.compile(rf"{_GAP} \[ {_GAP} {_MOMENT} \] \s?", re.VERBOSE)
_OLD_IOS = re.compile(rf"{_GAP} {_MOMENT} (?(seconds):\s|(?!))", re.VERBOSE)
_COPIED = re.compile(rf"{_GAP} \[ (?P<before>{_WORDS}) {_CLOCK} (?P<after>{_WORDS}) {_DATE} \] \s?", re.VERBOSE)
STYLES = (ANDROID, IOS, _OLD_IOS, _COPIED)

_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_Numbers = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class Stamp:
    line: int
    numbers: _Numbers
    separator: str
    clock: tuple[int, int, int]
    period: str
    """The letters around the time: a part of the day, or a word such as "at"."""

    @classmethod
    def of(cls, match: re.Match[str], line: int) -> "Stamp":
        numbers = (match["first"], match["second"], match["third"])
        clock = (int(match["hour"]), int(match["minute"]), int(match["seconds"] or 0))
        return cls(line, numbers, match["separator"], clock, wording.squeeze(match["before"] + match["after"]))

    @property
    def spelling(self) -> tuple[str, bool, bool]:
        return self.separator, len(self.numbers[0]) > 2, len(self.numbers[2]) > 2

    def __str__(self) -> str:
        return self.separator.join(self.numbers)


def read_moments(source: Source, stamps: Sequence[Stamp]) -> list[datetime]:
    """One order serves the whole file. Failing that, as in joined exports, each spelling has its own."""
    groups: dict[object, list[Stamp]] = {}
    one_order = bool(_readings(stamps))
    for stamp in stamps:
        groups.setdefault(one_order or stamp.spelling, []).append(stamp)
    days: dict[int, date] = {}
    for group in groups.values():
        dates = _settle_order(source, group)
        days |= {stamp.line: dates[stamp.numbers] for stamp in group}

    afternoon = _unlisted_periods(stamps)
    moments = []
    for stamp in stamps:
        try:
            moments.append(datetime.combine(days[stamp.line], time(_hour(stamp, afternoon), *stamp.clock[1:])))
        except ValueError:
            raise source.error("{}:{:02}:{:02} is not a time of day".format(*stamp.clock), stamp.line) from None
    return moments


def _readings(stamps: Sequence[Stamp]) -> dict[DateOrder, dict[_Numbers, date]]:
    """The dates under each order that makes all of them real."""
    distinct = {stamp.numbers for stamp in stamps}
    readings = {order: {n: day for n in distinct if (day := _date(n, order))} for order in _ORDERS}
    return {order: dates for order, dates in readings.items() if len(dates) == len(distinct)}


def _settle_order(source: Source, stamps: list[Stamp]) -> dict[_Numbers, date]:
    if not (readings := _readings(stamps)):
        best = max(_ORDERS, key=lambda order: sum(bool(_date(stamp.numbers, order)) for stamp in stamps))
        odd = next(stamp for stamp in stamps if not _date(stamp.numbers, best))
        raise source.error(f"{odd} is not a date when read {_ORDER_WORDS[best]} like the rest", odd.line)
    if source.date_order in readings:
        return readings[source.date_order]

    orders = _likeliest(readings, stamps)
    order, dates = orders[0], readings[orders[0]]
    doubtful = [s for s in stamps if any(readings[other][s.numbers] != dates[s.numbers] for other in orders)]
    if doubtful:
        example = doubtful[0]
        doubt = f"{example} can be read " + " or ".join(_ORDER_WORDS[other] for other in orders)
        # Within one day only the label is at stake. With dots, no locale puts the month first.
        if len(set(dates.values())) > 1 and (example.separator != "." or "ymd" in orders):
            options = " or ".join(f"--date-order {other}" for other in orders)
            raise source.error(f"{doubt}, which changes the gaps between days; pass {options}", example.line)
        source.remark(f"{doubt}; took it for {dates[example.numbers]}; --date-order decides")
    elif source.date_order:
        source.remark(f"its dates do not fit --date-order {source.date_order}; read them {_ORDER_WORDS[order]}")
    return dates


def _likeliest(readings: dict[DateOrder, dict[_Numbers, date]], stamps: list[Stamp]) -> list[DateOrder]:
    """The orders under which the chat goes back in time least often."""
    steps = {(a.numbers, b.numbers) for a, b in pairwise(stamps)}
    setbacks = {order: sum(dates[a] > dates[b] for a, b in steps) for order, dates in readings.items()}
    spans = {order: max(dates.values()) - min(dates.values()) for order, dates in readings.items()}
    orders = [order for order in readings if setbacks[order] == min(setbacks.values())]
    # Most dates with a short year could be year first, which few phones write. It needs evidence.
    if "ymd" in orders[1:] and any(spans[order] <= spans["ymd"] for order in orders[:-1]):
        orders.remove("ymd")
    return orders


def _date(numbers: _Numbers, order: DateOrder) -> date | None:
    year_text, month_text, day_text = (numbers[order.index(part)] for part in "ymd")
    year, month, day = int(year_text), int(month_text), int(day_text)
    if len(year_text) not in (2, 4) or len(month_text) > 2 or len(day_text) > 2:
        return None
    if 1388 <= year < 1430:
        return _from_solar_hijri(year, month, day)
    if year < 100:
        year += 2000 if year < 52 else 2500
    try:
        return date(year - 543 if year > 2500 else year, month, day)  # Thai phones count Buddhist years
    except ValueError:
        return None


def _from_solar_hijri(year: int, month: int, day: int) -> date | None:
    """Iran's calendar: six months of 31 days, then months of 30, with 8 leap years in 33."""
    if not (1 <= month <= 12 and 1 <= day <= (31 if month <= 6 else 30)):
        return None
    leap_days = (8 * year + 21) // 33 - (8 * 1401 + 21) // 33
    new_year = date(2022, 3, 21) + timedelta(365 * (year - 1401) + leap_days)
    return new_year + timedelta(30 * (month - 1) + min(month - 1, 6) + day - 1)


def _unlisted_periods(stamps: Sequence[Stamp]) -> dict[str, bool]:
    """Whether each of a pair of words for AM and PM is the afternoon: that one comes second within a day."""
    changes = {(a.period, b.period) for a, b in pairwise(stamps) if a.numbers == b.numbers and a.period != b.period}
    if len(changes) != 1 or any(stamp.clock[0] > 12 for stamp in stamps):
        return {}
    earlier, later = changes.pop()
    return {earlier: False, later: True} if earlier and later else {}


def _hour(stamp: Stamp, afternoon: dict[str, bool]) -> int:
    hour = stamp.clock[0]
    if hour > 12:
        return hour
    if (first_hour := wording.first_hour_of(stamp.period)) is None:
        if stamp.period not in afternoon:
            return hour
        first_hour = 12 * afternoon[stamp.period]
    return (first_hour + (hour - first_hour) % 12) % 24
