"""report.html: one file that opens from disk, beside the stored files that it shows.

Only the first conversations are in it as markup. All of them follow in compressed blocks, each behind
an index of its words, so that a browser filters 10,000 at once and builds only those that are looked at.
"""

import base64
import hashlib
import json
import shutil
import tempfile
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from midrun.agent.loop.builtin_responder import NAME as BUILTIN
from midrun.media.errors import MediaError
from midrun.pages.lanes import picture
from midrun.pages.render import render, static_text
from midrun.pages.turns import turns
from midrun.replay.compare import Change
from midrun.replay.output import Totals
from midrun.replay.results import Played

BLOCK = 25
FILTERS = {
    "problem": "Failures",
    "changed": "Changed",
    "joined": "Mid-run",
    "flagged": "For a person",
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
    seconds: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, played: Played, tags: list[str]) -> None:
        runs = [view.run for view in played.runs]
        self.tags.update(tags)
        self.models.update(run.log.model for run in runs if run.log.model)
        self.unmet += len(played.failed_checks)
        self.transcripts_only |= played.conversation is None and not played.error
        self.seconds.extend(run.ended_at - run.started_at for run in runs if run.ended_at)

    def run_seconds(self, share: float) -> float:
        return sorted(self.seconds)[int(len(self.seconds) * share)] if self.seconds else 0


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


def write_report(out: Path, results: Iterable[Played], totals: Totals, unreadable: list[str]) -> None:
    tally, files, remaining = _Tally(), _FilesOnDisk(out), iter(results)
    first_cards: list[str] = []
    # The head needs figures from all conversations, so the blocks wait on disk until it is written.
    with tempfile.TemporaryFile(dir=out) as blocks, (out / "report.html").open("wb") as report:
        while block := list(islice(remaining, BLOCK)):
            index, cards = [], []
            for played in block:
                changes = totals.changes.get((played.recording, played.session), [])
                tags = _tags(played, changes)
                tally.add(played, tags)
                index.append((tags, _words(played)))
                cards.append(_card(played, changes, tags, files))
            first_cards = first_cards or cards
            blocks.write(_packed(index, cards))
        report.write(_encoded(_head(totals, tally, unreadable, first_cards)))
        blocks.seek(0)
        shutil.copyfileobj(blocks, report)


def _tags(played: Played, changes: list[Change]) -> list[str]:
    applies = {
        "problem": played.errors or played.failed_checks,
        "changed": changes,
        "joined": any(line.delivered for line in played.lines),
        "flagged": played.conversation and played.conversation.session.flag,
        "voice": any(line.content.kind == "voice" for line in played.lines),
        "unreadable": any(line.content.error for line in played.lines),
    }
    return [tag for tag in FILTERS if applies[tag]]


def _words(played: Played) -> str:
    texts = [played.session, played.recording, *played.errors]
    texts += [f"{line.sender} {line.file_name or ''} {line.words}" for line in played.lines]
    texts += [view.answer or "" for view in played.runs]
    texts += [call.name for view in played.runs for call in view.calls]
    return " ".join(dict.fromkeys(" ".join(texts).lower().replace("ё", "е").split()))


def _card(played: Played, changes: list[Change], tags: list[str], files: _FilesOnDisk) -> str:
    drawn = picture(played.conversation.messages, played.runs) if played.conversation else None
    return render("report_card.html", played=played, tags=tags, picture=drawn, turns=turns(played, changes, files))


def _packed(index: list[tuple[list[str], str]], cards: list[str]) -> bytes:
    # With no "<" in it, no text can close the element that holds it.
    words = _encoded(json.dumps(index, ensure_ascii=False).replace("<", "\\u003c"))
    markup = base64.b64encode(zlib.compress(_encoded(json.dumps(cards, ensure_ascii=False)), 4))
    return b'<script class="index" type="application/json">%s</script><script type="application/zlib">%s</script>\n' % (
        words,
        markup,
    )


def _head(totals: Totals, tally: _Tally, unreadable: list[str], first_cards: list[str]) -> str:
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
        unreadable=unreadable,
        filters=FILTERS,
        builtin=BUILTIN,
        first_cards=first_cards,
    )


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # A path need not be valid Unicode.
