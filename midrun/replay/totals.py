"""What a whole replay comes to."""

from collections import Counter
from dataclasses import dataclass, field

from midrun.intake.recordings.attachments import NOT_EXPORTED
from midrun.intake.recordings.values import Found
from midrun.memory.values import Usage
from midrun.replay.compare import Change, Comparison
from midrun.replay.judge import Judge
from midrun.replay.questions import Question
from midrun.replay.results import Played
from midrun.replay.scores import Scores
from midrun.replay.topics import Topics


@dataclass(frozen=True)
class Outcome:
    """One conversation, as the output files and the report take it."""

    number: int
    played: Played
    questions: list[Question]
    comparison: Comparison


@dataclass
class Totals:
    found: Found
    selected: list[str]
    """What to say about `--since`, `--until` and `--sample`."""
    judge: Judge | None = None
    scores: Scores | None = None
    """None without `--judge`."""
    topics: Topics = field(default_factory=Topics)
    is_compared: bool = False
    conversations: int = 0
    messages: int = 0
    unreadable_files: int = 0
    absent_files: int = 0
    """Those that an export names, but was made without."""
    runs: int = 0
    received_messages: int = 0
    discarded_drafts: int = 0
    checks: int = 0
    skipped_checks: Counter[str] = field(default_factory=Counter)
    """By reason."""
    usage: Usage = field(default_factory=Usage)
    problems: list[str] = field(default_factory=list)
    """Conversations that did not go through, and expectations that were not met."""
    changes: list[tuple[str, Change]] = field(default_factory=list)
    """Each with its session."""
    new_sessions: list[str] = field(default_factory=list)
    new_answers: int = 0
    """In conversations that the earlier replay had too."""

    @property
    def unreadable(self) -> list[str]:
        return [str(error) for error in self.found.errors]

    def add(self, outcome: Outcome) -> None:
        played, comparison = outcome.played, outcome.comparison
        self.conversations += 1
        self.messages += len(played.lines)
        errors = [line.content.error for line in played.lines if line.content.error]
        self.absent_files += errors.count(NOT_EXPORTED)
        self.unreadable_files += len(errors) - errors.count(NOT_EXPORTED)
        self.checks += sum(not each.skipped for each in played.checks)
        self.skipped_checks.update(each.skipped for each in played.checks if each.skipped)
        for view in played.runs:
            self.runs += 1
            self.received_messages += view.run.received_messages
            self.discarded_drafts += view.run.log.discarded_drafts
            self.usage.add(view.run.log.usage)
        problems = [
            *dict.fromkeys(played.errors),
            *(f"{each.name}, but {each.failure}" for each in played.failed_checks),
        ]
        self.problems += [f"{played.recording}, {played.session}: {problem}" for problem in problems]
        self.changes += [(played.session, change) for change in comparison.changes]
        self.new_sessions += [played.session] * comparison.is_new
        self.new_answers += len(comparison.new_runs)
        if self.scores:
            self.scores.add(outcome.questions, comparison)
