"""The time where the team is, and when a person is next there."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
DAYS_AHEAD = 370

_SPAN = re.compile(r"(\d\d?)(?:[:.]([0-5]\d))?\s*[-–—]\s*(\d\d?)(?:[:.]([0-5]\d))?")

Spans = list[tuple[timedelta, timedelta]]


class OpeningHours:
    def __init__(self, table: Mapping[str, str], timezone: str | None = None) -> None:
        """Without a table, the team is always there. Without a zone, the machine's applies. Raises ValueError."""
        self._zone = ZoneInfo(timezone) if timezone else None
        self._spans: dict[int | date, Spans] = {
            day: _spans(hours) for days, hours in table.items() for day in _days(days)
        }

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment).astimezone(self._zone)

    def next_opening(self, moment: float) -> datetime | None:
        """None while the team is there, and if it never is."""
        now = self.local(moment).replace(tzinfo=None)
        for offset in range(-1, DAYS_AHEAD) if self._spans else ():  # Yesterday's hours can run past midnight.
            midnight = datetime.combine(now.date() + timedelta(offset), time())
            for start, end in self._spans.get(midnight.date(), self._spans.get(midnight.weekday(), [])):
                if now < midnight + end:
                    opens = (midnight + start).replace(tzinfo=self._zone).astimezone(self._zone)
                    return opens if now < midnight + start else None
        return None


def _days(text: str) -> list[int | date]:
    days: list[int | date] = []
    for part in re.sub(r"\s", "", text.lower()).split(","):
        ends = [name[:3] for name in re.split("[-–—]", part)]
        if re.fullmatch(r"\d{4}-\d\d-\d\d", part):
            days.append(date.fromisoformat(part))
        elif len(ends) <= 2 and set(ends) <= set(DAYS):
            first, last = DAYS.index(ends[0]), DAYS.index(ends[-1])
            days += [(first + step) % 7 for step in range((last - first) % 7 + 1)]
        else:
            raise ValueError(f'{text!r} must name days as "mon-fri", "sat" or "2027-12-25" do')
    return days


def _spans(text: str) -> Spans:
    spans = []
    for part in [] if text.strip().lower() == "closed" else text.split(","):
        match = _SPAN.fullmatch(part.strip())
        if not match or max(int(match[1]), int(match[3])) > 24:
            raise ValueError(f'{text!r} must be hours such as "9:00-13:00, 14:00-18:00", or "closed"')
        start, end = (timedelta(hours=int(match[at]), minutes=int(match[at + 1] or 0)) for at in (1, 3))
        if end <= start < timedelta(hours=12):
            raise ValueError(f"{text!r} ends before it begins; write hours from 0 to 24")
        spans.append((start, end if end > start else end + timedelta(1)))
    return sorted(spans)
