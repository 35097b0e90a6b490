"""A replay's output files."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from midrun.memory.values import Usage
from midrun.replay.checks import JUnit
from midrun.replay.compare import Change, Earlier
from midrun.replay.results import Played, PlayedLine


@dataclass
class Totals:
    conversations: int = 0
    messages: int = 0
    unreadable_files: int = 0
    runs: int = 0
    received_messages: int = 0
    discarded_drafts: int = 0
    checks: int = 0
    skipped_checks: Counter[str] = field(default_factory=Counter)
    """By reason."""
    usage: Usage = field(default_factory=Usage)
    problems: list[str] = field(default_factory=list)
    """Conversations that did not go through, and expectations that were not met."""
    changes: dict[tuple[str, str], list[Change]] = field(default_factory=dict)
    """By recording and session."""

    def add(self, played: Played) -> None:
        self.conversations += 1
        self.messages += len(played.lines)
        self.unreadable_files += sum(bool(line.content.error) for line in played.lines)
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


def write_results(out: Path, results: Iterable[Played], unreadable: list[str], earlier: Earlier | None) -> Totals:
    totals, junit = Totals(), JUnit()
    with (
        (out / "messages.jsonl").open("w", encoding="utf-8") as messages,
        (out / "runs.jsonl").open("w", encoding="utf-8") as runs,
        (out / "transcripts.txt").open("w", encoding="utf-8") as transcripts,
    ):
        for played in results:
            messages.writelines(map(json_line, played.message_records()))
            runs.writelines(map(json_line, played.run_records()))
            transcripts.writelines(f"{line}\n" for line in transcript(played))
            totals.add(played)
            junit.add(played)
            if earlier and (changes := earlier.changes(played)):
                totals.changes[played.recording, played.session] = changes
    junit.write(out / "junit.xml", unreadable)
    return totals


def json_line(record: object) -> str:
    # Readers that split on every Unicode line break would cut a record in two at these.
    text = json.dumps(record, ensure_ascii=False)
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085") + "\n"


def transcript(played: Played) -> Iterator[str]:
    """The recorded conversation as plain text, with what was heard and read."""
    yield f"== {played.session} ({played.recording}) =="
    for line in played.lines:
        when = line.at if isinstance(line.at, str) else f"{line.at:g} s"
        author = f"{line.sender} (team)" if line.sender and line.role == "team" else line.sender or line.role
        text = " ".join(filter(None, ["(edit)" * line.is_edit, line.text, _attachment(line)]))
        yield f"[{when}] {author}: " + text.replace("\n", "\n    ")
    yield ""


def _attachment(line: PlayedLine) -> str:
    content = line.content
    if line.file_name is None:
        return ""
    label = f"{'video' if content.is_video else content.kind} {line.file_name}".strip()
    if content.error:
        return f"[{label}: {content.error}]"
    if content.kind == "voice" and not content.text and not content.is_video:
        return f"[{label}: nothing heard]"
    return f"[{label}{', doubtful' * content.doubtful}] {content.words}".strip()
