"""Shares of grades, with their confidence intervals."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import sqrt

from midrun.replay.compare import Comparison
from midrun.replay.questions import Question
from midrun.replay.results import GRADABLE, Verdict

Z = 1.96
"""For 95% confidence."""


@dataclass(frozen=True)
class Share:
    count: int
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low * 100:.0f}–{self.high:.0%})"


@dataclass
class Score:
    """The grades of some questions."""

    conversations: list[Counter[Verdict]] = field(default_factory=list)

    def count(self, *verdicts: Verdict) -> int:
        return sum(grades[verdict] for grades in self.conversations for verdict in verdicts)

    @property
    def gradable(self) -> int:
        return self.count(*GRADABLE)

    def share(self, verdict: Verdict) -> Share:
        """Of the gradable questions, with Wilson's interval.

        One conversation's questions tend to go the same way, and then count for less than as many separate ones.
        """
        sizes = [(each[verdict], size) for each in self.conversations if (size := sum(each[v] for v in GRADABLE))]
        if not sizes:
            return Share(0, 0, 0, 1)
        count, total = sum(hits for hits, _ in sizes), sum(size for _, size in sizes)
        value = count / total
        spread = sum((hits - value * size) ** 2 for hits, size in sizes)
        worth = total / max(spread / (total * value * (1 - value)), 1) if 0 < count < total else total
        middle = (value + Z**2 / (2 * worth)) / (1 + Z**2 / worth)
        reach = Z * sqrt(value * (1 - value) / worth + Z**2 / (4 * worth**2)) / (1 + Z**2 / worth)
        return Share(count, value, max(middle - reach, 0), min(middle + reach, 1))


@dataclass
class Scores:
    overall: Score = field(default_factory=Score)
    by_kind: dict[str, Score] = field(default_factory=lambda: defaultdict(Score))
    by_language: dict[str, Score] = field(default_factory=lambda: defaultdict(Score))
    without_reply: int = 0
    """Questions that the team never answered."""
    ungraded: Counter[str] = field(default_factory=Counter)
    """Those that it did answer, but that have no grade, by reason."""
    moves: Counter[tuple[Verdict, Verdict]] = field(default_factory=Counter)
    """The earlier and the present grade of each question that was gradable in both replays."""

    def add(self, questions: list[Question], comparison: Comparison) -> None:
        """One conversation's."""
        started: set[int] = set()
        for question in questions:
            if not question.team:
                self.without_reply += 1
            elif not (grade := question.grade) or not grade.verdict:
                self.ungraded[grade.reason if grade else "The agent's run failed."] += 1
            else:
                for score in (self.overall, self.by_kind[question.kind], self.by_language[grade.language]):
                    if id(score) not in started:
                        started.add(id(score))
                        score.conversations.append(Counter())
                    score.conversations[-1][grade.verdict] += 1
                if (before := comparison.verdicts.get(question.key)) in GRADABLE and grade.verdict in GRADABLE:
                    self.moves[before, grade.verdict] += 1

    @property
    def better(self) -> int:
        return sum(count for (old, new), count in self.moves.items() if GRADABLE.index(new) < GRADABLE.index(old))

    @property
    def worse(self) -> int:
        return sum(count for (old, new), count in self.moves.items() if GRADABLE.index(new) > GRADABLE.index(old))

    @property
    def right_before_and_now(self) -> tuple[float, float]:
        """Among the questions that both replays graded."""
        before = sum(count for (old, _), count in self.moves.items() if old == "right")
        now = sum(count for (_, new), count in self.moves.items() if new == "right")
        return before / self.moves.total(), now / self.moves.total()
