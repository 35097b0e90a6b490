"""Which answers differ from an earlier replay's. Answers are paired by the messages that they answer."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from midrun.errors import UserError
from midrun.replay.questions import Question
from midrun.replay.results import GRADABLE, Played, Verdict, answer_of, answer_text


@dataclass(frozen=True)
class Change:
    run: int
    """The last of the runs concerned, counted from 1 within the conversation."""
    before: str
    after: str
    is_regrouped: bool = False
    """The messages were shared out differently among runs, as happens when the agent's speed changes."""


@dataclass(frozen=True)
class Comparison:
    changes: list[Change] = field(default_factory=list)
    new_runs: list[int] = field(default_factory=list)
    """Those that answer only messages which the earlier replay did not have."""
    is_new: bool = False
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """The earlier grades, by the key of a question."""

    def progress(self, question: Question) -> int:
        """Positive if its grade got better, and negative if worse."""
        before, after = self.verdicts.get(question.key), question.grade and question.grade.verdict
        return GRADABLE.index(before) - GRADABLE.index(after) if before in GRADABLE and after in GRADABLE else 0


@dataclass(frozen=True, slots=True)
class _Run:
    answer: str
    verdict: Verdict | None
    place: int


_Place = tuple[str, str, str | None]
"""A conversation's recording, session and chat id."""


class Earlier:
    def __init__(self, folder: Path) -> None:
        path = folder / "runs.jsonl" if folder.is_dir() else folder
        self.is_graded = False
        self._runs: dict[_Place, dict[str, _Run]] = defaultdict(dict)
        self._holders: dict[tuple[str, str], list[_Place]] = defaultdict(list)
        try:
            with path.open(encoding="utf-8-sig") as lines:
                for number, record in enumerate(map(json.loads, filter(str.strip, lines))):
                    run = _Run(answer_text(record), record.get("grade"), number)
                    self._add((record["recording"], record["session"], record.get("chat_id")), record["messages"], run)
        except OSError as error:
            raise UserError(f"--compare: cannot read {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            if error.args == ("messages",):
                raise UserError(f"--compare: {path} does not say which messages its runs answer; replay anew") from None
            raise UserError(f"--compare: {path} is not the runs.jsonl of a replay") from None

    def compare(self, played: Played, questions: list[Question]) -> Comparison:
        if not (before := self._runs_of(played)):
            return Comparison(is_new=bool(played.runs))
        changes, new_runs = [], []
        for numbers, earlier in _groups(played, before):
            # An answer that was given twice, once for each message, says no more than it does once for both.
            old = "\n\n".join(dict.fromkeys(run.answer for run in sorted(earlier, key=lambda run: run.place)))
            new = "\n\n".join(dict.fromkeys(answer_of(played.runs[number - 1]) for number in numbers))
            if not earlier:
                new_runs += numbers
            elif old.strip() != new.strip():
                changes.append(Change(numbers[-1], old.strip(), new.strip(), len(numbers) + len(earlier) > 2))
        verdicts = {
            question.key: verdict
            for question in questions
            for line in question.asked
            if line.key in before and (verdict := before[line.key].verdict)
        }
        return Comparison(changes, new_runs, verdicts=verdicts)

    def _add(self, place: _Place, keys: list[str], run: _Run) -> None:
        self.is_graded |= run.verdict is not None
        for key in keys:
            self._runs[place][key] = run
            self._holders[_name(*place[1:]), key].append(place)

    def _runs_of(self, played: Played) -> dict[str, _Run]:
        """Of conversations with this id or name, the one that has most of its messages, and then the likest path."""
        keys = [line.key for line in played.lines]
        same = self._runs.get((played.recording, played.session, played.chat_id), {})
        if not same.keys().isdisjoint(keys):
            return same
        name, ours = _name(played.session, played.chat_id), PurePath(played.recording).parts[::-1]
        shared = Counter(place for key in keys for place in self._holders.get((name, key), ()))

        def likeness(place: _Place) -> tuple[int, bool, list[bool]]:
            return shared[place], place[1] == played.session, [*map(str.__eq__, ours, PurePath(place[0]).parts[::-1])]

        return self._runs[max(shared, key=likeness)] if shared else {}


def _name(session: str, chat_id: str | None) -> str:
    """Without the number that tells namesakes apart, which depends on their order."""
    return chat_id or re.sub(r" \(\d+\)$", "", session)


def _groups(played: Played, before: dict[str, _Run]) -> list[tuple[list[int], set[_Run]]]:
    """The smallest sets of runs, here by number and in the earlier replay, that answer the same messages."""
    groups: list[tuple[list[int], set[_Run]]] = []
    for number, view in enumerate(played.runs, 1):
        if not (keys := played.keys_by_run[view.run.id]):
            continue
        earlier = {before[key] for key in keys if key in before}
        if groups and not earlier.isdisjoint(groups[-1][1]):
            groups[-1][0].append(number)
            groups[-1][1].update(earlier)
        else:
            groups.append(([number], earlier))
    return groups
