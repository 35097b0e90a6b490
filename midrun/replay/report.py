"""report.html: one file that opens from disk, beside the stored files that it shows.

Only the first conversations are in it as markup. All of them follow in compressed blocks, each behind
an index of its words, so that a browser filters 10,000 at once and builds only those that are looked at.
"""

import base64
import hashlib
import json
import math
import shutil
import statistics
import tempfile
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from midrun.agent.loop.builtin_responder import NAME as BUILTIN
from midrun.intake.recordings.attachments import NOT_EXPORTED
from midrun.media.errors import MediaError
from midrun.pages.lanes import picture
from midrun.pages.render import render, static_text
from midrun.pages.turns import turns
from midrun.replay.judge import SMALL_JUDGE
from midrun.replay.results import GRADABLE, Played, answer_of
from midrun.replay.topics import COSTLY, Topics
from midrun.replay.totals import Outcome, Totals
from midrun.timeline import call_text

BLOCK = 25
RESULT_CHARS = 2000
FILTERS = {
    "problem": "Failures",
    "wrong": "Wrong",
    "handed over": "Handed over",
    "incomplete": "Incomplete",
    "right": "Right",
    "worse": "Worse",
    "better": "Better",
    "changed": "Changed",
    "new": "New",
    "joined": "Mid-run",
    "flagged": "For a person",
    "approval": "For approval",
    "voice": "Voice",
    "unreadable": "Unreadable",
}


@dataclass
class _Tally:
    """What the page's head shows beyond the totals."""

    tags: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)
    unmet: int = 0
    transcripts_only: bool = False
    has_team: bool = False
    seconds: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, played: Played, tags: list[str]) -> None:
        runs = [view.run for view in played.runs]
        self.tags.update(tags)
        self.models.update(run.log.model for run in runs if run.log.model)
        self.unmet += len(played.failed_checks)
        self.transcripts_only |= played.conversation is None and not played.error
        self.has_team |= any(line.role == "team" for line in played.lines)
        self.seconds.extend(run.ended_at - run.started_at for run in runs if run.ended_at)

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.seconds or [0])

    @property
    def most_seconds(self) -> float:
        """What 95% of the runs stay within."""
        return sorted(self.seconds or [0])[math.ceil(len(self.seconds) * 0.95) - 1]


@dataclass(frozen=True)
class _FilesOnDisk:
    out: Path

    def image(self, stored: str) -> str:
        return f"files/{stored[:2]}/{stored}"

    def audio(self, stored: str) -> str | None:
        from midrun.media.playback import to_mp3  # PyAV is slow to import, and many replays have no sound.

        link = f"{self.image(stored)}.mp3"
        if not (copy := self.out / link).exists():
            try:
                copy.with_suffix(".partial").write_bytes(to_mp3(copy.with_suffix("")))
            except MediaError:
                return None
            copy.with_suffix(".partial").replace(copy)
        return link

    def original(self, stored: str, name: str) -> None:
        """From disk, a browser might open a customer's HTML as a page, so there is no link to it."""


@contextmanager
def open_report(out: Path, totals: Totals) -> Iterator[Callable[[Outcome], None]]:
    tally, files = _Tally(), _FilesOnDisk(out)
    index: list[tuple[list[str], str]] = []
    cards: list[str] = []
    first_cards: list[str] = []

    def add(outcome: Outcome) -> None:
        tags = _tags(outcome, totals.topics)
        tally.add(outcome.played, tags)
        index.append((tags, _words(outcome)))
        cards.append(_card(outcome, tags, files))
        if len(first_cards) < BLOCK:
            first_cards.append(cards[-1])
        if len(cards) == BLOCK:
            end_block()

    def end_block() -> None:
        blocks.write(_packed(index, cards))
        index.clear()
        cards.clear()

    # The head needs figures from all conversations, so the blocks wait on disk until it is written.
    with tempfile.TemporaryFile(dir=out) as blocks:
        yield add
        end_block()
        blocks.seek(0)
        with (out / "report.html").open("wb") as report:
            report.write(_encoded(_head(totals, tally, first_cards)))
            shutil.copyfileobj(blocks, report)


def _tags(outcome: Outcome, topics: Topics) -> list[str]:
    played, comparison = outcome.played, outcome.comparison
    errors = {line.content.error for line in played.lines}
    graded = [question for question in outcome.questions if question.grade]
    applies = {
        "problem": played.errors or played.failed_checks,
        "better": any(comparison.progress(question) > 0 for question in graded),
        "worse": any(comparison.progress(question) < 0 for question in graded),
        "changed": comparison.changes,
        "new": comparison.is_new or comparison.new_runs,
        "joined": any(line.delivered for line in played.lines),
        "flagged": played.conversation and played.conversation.session.flag,
        "approval": any(call.status == "waiting" for view in played.runs for call in view.calls),
        "voice": any(line.content.kind == "voice" for line in played.lines),
        "unreadable": errors - {None, NOT_EXPORTED},
    }
    tags = [tag for tag, value in applies.items() if value]
    tags += {grade.verdict for grade in played.grades.values() if grade.verdict}
    return [*tags, *{f"topic-{topic.rank}" for each in graded if (topic := topics.of(outcome.number, each))}]


def _words(outcome: Outcome) -> str:
    """All that its card says about it."""
    played = outcome.played
    texts = [played.session, played.recording, *played.errors]
    texts += [f"{check.name} {check.failure}" for check in played.failed_checks]
    texts += [f"{line.sender} {line.file_name or ''} {line.words} {line.content.error or ''}" for line in played.lines]
    texts += map(answer_of, played.runs)
    texts += [f"{call_text(call)} {call.result[:RESULT_CHARS]}" for view in played.runs for call in view.calls]
    texts += [grade.reason for grade in played.grades.values()]
    texts += [change.before for change in outcome.comparison.changes]
    return " ".join(dict.fromkeys(" ".join(texts).lower().replace("ё", "е").split()))


def _card(outcome: Outcome, tags: list[str], files: _FilesOnDisk) -> str:
    played = outcome.played
    drawn = picture(played.conversation.messages, played.runs) if played.conversation else None
    return render("report_card.html", played=played, tags=tags, picture=drawn, turns=turns(outcome, files))


def _packed(index: list[tuple[list[str], str]], cards: list[str]) -> bytes:
    # With no "<" in it, no text can close the element that holds it.
    words = _encoded(json.dumps(index, ensure_ascii=False).replace("<", "\\u003c"))
    markup = base64.b64encode(zlib.compress(_encoded(json.dumps(cards, ensure_ascii=False)), 4))
    return b'<script class="index" type="application/json">%s</script><script type="application/zlib">%s</script>\n' % (
        words,
        markup,
    )


def _head(totals: Totals, tally: _Tally, first_cards: list[str]) -> str:
    style = "".join(map(static_text, ("theme.css", "chat.css", "report.css")))
    script = static_text("report.js")
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; "
        "img-src 'self' file: data:; media-src 'self' file:; base-uri 'none'; form-action 'none'"
    )
    return render(
        "report.html",
        policy=policy,
        style=style,
        script=script,
        favicon=static_text("icon.svg"),
        totals=totals,
        tally=tally,
        unreadable=totals.unreadable,
        verdicts=GRADABLE,
        costly=COSTLY,
        small_judge=SMALL_JUDGE,
        filters=FILTERS,
        builtin=BUILTIN,
        first_cards=first_cards,
    )


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # A path need not be valid Unicode.
