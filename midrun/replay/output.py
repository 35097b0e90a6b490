"""A replay's output files, but for the report."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from midrun.common.json_lines import json_line
from midrun.replay.junit import JUnit
from midrun.replay.results import Played
from midrun.replay.totals import Outcome, Totals

COLUMNS = (
    *("session", "at", "question", "team_answer", "agent_answer", "grade", "reason"),
    *("earlier_grade", "topic", "kind", "language", "recording"),
)
CELL_CHARS = 16_000
"""Excel takes 32,767, and counts an emoji as two."""

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_VALUE = re.compile(r"(?i)\s*(true|false|[$€£(]?\d[\d\s.,:/%()e+-]*([ap]m)?|[a-z]{3,9}[ -]\d+|\d+[ -][a-z]{3})\s*")


@contextmanager
def open_output(out: Path, totals: Totals) -> Iterator[Callable[[Outcome], None]]:
    junit = JUnit()
    with (
        (out / "messages.jsonl").open("w", encoding="utf-8") as messages,
        (out / "runs.jsonl").open("w", encoding="utf-8") as runs,
        (out / "transcripts.txt").open("w", encoding="utf-8") as transcripts,
        # Excel takes a file for UTF-8 only by its byte order mark.
        (out / "answers.csv").open("w", encoding="utf-8-sig", errors="replace", newline="") as answers,
    ):
        table = csv.writer(answers, quoting=csv.QUOTE_ALL)
        table.writerow(COLUMNS)

        def add(outcome: Outcome) -> None:
            played = outcome.played
            graded = [(each.runs, each.grade.verdict) for each in outcome.questions if each.grade]
            verdicts = {view.run.id: verdict for views, verdict in graded if verdict for view in views}
            messages.writelines(map(json_line, played.message_records()))
            runs.writelines(map(json_line, played.run_records(verdicts)))
            transcripts.writelines(f"{line}\n" for line in transcript(played))
            table.writerows(_rows(outcome, totals))
            junit.add(played)

        yield add
    junit.write(out / "junit.xml", totals.unreadable)


def transcript(played: Played) -> Iterator[str]:
    """The recorded conversation as plain text, with what was heard and read."""
    yield f"== {played.session} ({played.recording}) =="
    for line in played.lines:
        when = line.at if isinstance(line.at, str) else f"{line.at:g} s"
        author = f"{line.sender} (team)" if line.sender and line.role == "team" else line.sender or line.role
        yield f"[{when}] {author}: " + line.as_text.replace("\n", "\n    ")
    yield ""


def _rows(outcome: Outcome, totals: Totals) -> Iterator[list[object]]:
    session, recording = _as_text(outcome.played.session), _as_text(outcome.played.recording)
    for question in outcome.questions:
        at, grade, topic = question.asked[0].at, question.grade, totals.topics.of(outcome.number, question)
        yield [
            session,
            at[:19].replace("T", " ") if isinstance(at, str) else at,
            *map(_as_text, (question.text, question.team_answer, question.agent_answer)),
            grade and grade.verdict,
            grade and _as_text(grade.reason),
            outcome.comparison.verdicts.get(question.key),
            topic and _as_text(topic.title),
            question.kind,
            grade and grade.language,
            recording,
        ]


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a formula, or making a number or a date of "007" or "3/4"."""
    text = text[:CELL_CHARS].replace("\0", "") + "…" * (len(text) > CELL_CHARS)
    return f"'{text}" if _FORMULA.match(text) or (len(text) < 60 and _VALUE.fullmatch(text)) else text
