"""The lead's overview: tallies summed by day and by channel, and as charts."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from midrun.memory import tallies
from midrun.memory.database import Tx
from midrun.memory.downtime import Spell
from midrun.memory.tallies import Measure, Tally, day_of
from midrun.pages.render import duration, money

DAY = 86400


@dataclass
class Figures:
    """Of a day, a channel, or all."""

    events: dict[Measure, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    totals: dict[Measure, dict[str, float]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(float)))

    def add(self, tally: Tally) -> None:
        self.events[tally.measure][tally.kind] += tally.events
        self.totals[tally.measure][tally.kind] += tally.total

    @property
    def conversations(self) -> int:
        return self.events["conversations"].total()

    @property
    def with_person(self) -> int:
        return self.events["with_person"].total()

    @property
    def alone(self) -> int:
        return self.conversations - self.with_person

    @property
    def share_alone(self) -> float | None:
        return self.alone / self.conversations if self.conversations else None

    @property
    def reasons(self) -> list[tuple[str, int]]:
        return self.events["reason"].most_common()

    def total(self, measure: Measure) -> float:
        return sum(self.totals[measure].values())

    def median(self, measure: Measure) -> float | None:
        """The mean of the band of durations that the median is in."""
        bands, counted = self.events[measure], 0
        for band in sorted(bands, key=int):
            if (counted := counted + bands[band]) * 2 >= bands.total():
                return self.totals[measure][band] / bands[band]
        return None


class Bar(NamedTuple):
    hint: str
    heights: list[float]
    """Of its parts from the bottom up, in percent."""


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[str]
    top: str
    """The value at its upper edge."""
    bars: list[Bar]


@dataclass(frozen=True)
class Overview:
    days: dict[str, Figures]
    channels: dict[str, Figures]
    whole: Figures

    @property
    def is_priced(self) -> bool:
        """Without `model.price`, tokens stand in for money."""
        return any(each.total("cost") for each in self.channels.values())

    @property
    def charts(self) -> list[Chart]:
        return [
            self._chart("Conversations", _whole, {"Agent": lambda of: of.alone, "Person": lambda of: of.with_person}),
            self._chart("Handled by the agent alone", percent, {"Share": lambda of: of.share_alone}, top=1),
            self._chart("Time to first answer", duration, {"Median": lambda of: of.median("first_answer")}),
            self._chart("Waiting for a person", duration, {"Median": lambda of: of.median("waiting")}),
            self._chart("Cost", money, {"Cost": lambda of: of.total("cost")})
            if self.is_priced
            else self._chart("Tokens", _whole, {"Tokens": lambda of: of.total("tokens")}),
        ]

    def _chart(
        self,
        title: str,
        shown: Callable[[float], str],
        series: dict[str, Callable[[Figures], float | None]],
        top: float = 0,
    ) -> Chart:
        values = {day: [value(figures) or 0 for value in series.values()] for day, figures in self.days.items()}
        top = top or max(map(sum, values.values()))
        bars = [
            Bar(
                f"{day_label(day)}: "
                + (
                    ", ".join(f"{name} {shown(each)}" for name, each in zip(series, parts, strict=True))
                    if any(parts)
                    else "none"
                ),
                [round(each / top * 100, 2) if each else 0 for each in parts],
            )
            for day, parts in values.items()
        ]
        return Chart(title, list(series), shown(top) if top else "", bars)


class Health(NamedTuple):
    dependency: str
    seconds_down: dict[str, float]
    """By day."""


def last_days(count: int) -> list[str]:
    return [day_of(time.time() - ago * DAY) for ago in reversed(range(count))]


def overview(tx: Tx, days: Sequence[str], channel: str | None) -> Overview:
    by_day = {day: Figures() for day in days}
    by_channel: dict[str, Figures] = defaultdict(Figures)
    whole = Figures()
    for tally in tallies.summed(tx, "day", days[0], channel):
        if tally.of in by_day:  # Midnight may have passed.
            by_day[tally.of].add(tally)
    for tally in tallies.summed(tx, "channel", days[0]):
        by_channel[tally.of].add(tally)
        if channel in (None, tally.of):
            whole.add(tally)
    return Overview(by_day, dict(sorted(by_channel.items())), whole)


def health(days: Sequence[str], dependencies: Iterable[str], spells: dict[str, list[Spell]]) -> list[Health]:
    found = []
    for dependency in sorted({*dependencies, *spells}):
        down = dict.fromkeys(days, 0.0)
        for start, end in spells.get(dependency, []):
            for midnight in range(int(start // DAY) * DAY, int(end) + 1, DAY):
                if (day := day_of(midnight)) in down:
                    down[day] += min(end, midnight + DAY) - max(start, midnight)
        found.append(Health(dependency, down))
    return found


def day_label(day: str) -> str:
    date = datetime.fromisoformat(day).replace(tzinfo=UTC)
    return f"{date.day} {date:%b}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def _whole(number: float) -> str:
    return f"{number:,.0f}"
