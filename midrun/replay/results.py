"""What came of playing one conversation."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from midrun.intake.recordings.values import Line
from midrun.memory.values import Command, Content, Message, Role
from midrun.memory.views import Conversation, RunView

Verdict = Literal["right", "incomplete", "handed over", "wrong", "not gradable"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
GRADABLE = VERDICTS[:-1]
"""From best to worst."""


@dataclass(frozen=True)
class PlayedLine:
    key: str
    """The same in every replay of this message, wherever it stands in its recording."""
    at: int | float | str
    seconds: float
    sender: str
    role: Role
    text: str
    content: Content
    file_name: str | None = None
    is_edit: bool = False
    message_id: int | None = None
    """None for a repeat, an edit made in place, and a line that the pipeline was not given."""
    run_id: int | None = None
    delivered: bool = False
    command: Command | None = None
    is_press: bool = False

    @property
    def words(self) -> str:
        return "\n".join(filter(None, [self.text, self.content.words]))

    @property
    def as_text(self) -> str:
        """With its file named, and what was heard or read in it."""
        marks = ["(edit)" * self.is_edit, "(pressed)" * self.is_press]
        return " ".join(filter(None, [*marks, self.text, self._attachment()]))

    def _attachment(self) -> str:
        content = self.content
        if self.file_name is None:
            return ""
        label = f"{'video' if content.is_video else content.kind} {self.file_name}".strip()
        if content.error:
            return f"[{label}: {content.error}]"
        if content.kind == "voice" and not content.text and not content.is_video:
            return f"[{label}: nothing heard]"
        return f"[{label}{', doubtful' * content.doubtful}] {content.words}".strip()


@dataclass(frozen=True)
class Criterion:
    """An expectation in words, with what the judge needs to decide it."""

    words: str
    asked: str
    answer: str


@dataclass(frozen=True)
class Check:
    name: str
    failure: str | None = None
    skipped: str | None = None
    """Why it was not checked."""
    criterion: Criterion | None = None
    """Set until the judge has decided."""


@dataclass(frozen=True)
class Grade:
    verdict: Verdict | None
    """None where the judge gave none."""
    reason: str
    language: str = ""
    """The question's."""


@dataclass(frozen=True)
class Played:
    recording: str
    session: str
    chat_id: str | None = None
    lines: list[PlayedLine] = field(default_factory=list)
    conversation: Conversation | None = None
    """None with `--no-agent`, or where there is an `error`."""
    checks: list[Check] = field(default_factory=list)
    error: str | None = None
    grades: dict[str, Grade] = field(default_factory=dict)
    """By the key of a question's last line."""

    @property
    def runs(self) -> list[RunView]:
        return self.conversation.runs if self.conversation else []

    @cached_property
    def keys_by_run(self) -> dict[int | None, list[str]]:
        """The lines that each run answers."""
        found: dict[int | None, list[str]] = {view.run.id: [] for view in self.runs}
        for line in self.lines:
            if line.run_id in found and line.role == "customer":
                found[line.run_id].append(line.key)
        return found

    @property
    def errors(self) -> list[str]:
        """Why the conversation, or a run in it, did not go through."""
        return [error for error in [self.error, *(view.run.error for view in self.runs)] if error]

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if check.failure]

    def message_records(self) -> Iterator[dict[str, Any]]:
        for line in self.lines:
            yield {
                "session": self.session,
                "at": line.at,
                "from": line.sender or None,
                "role": line.role,
                "kind": line.content.kind,
                "text": line.words,
                "delivered": line.delivered,
                "error": line.content.error,
                "recording": self.recording,
                "key": line.key,
            } | ({"press": True} if line.is_press else {})

    def run_records(self, verdicts: Mapping[int, Verdict]) -> Iterator[dict[str, Any]]:
        for view in self.runs:
            place = {"recording": self.recording, "messages": self.keys_by_run[view.run.id]}
            optional = {"chat_id": self.chat_id, "grade": verdicts.get(view.run.id)}
            record = view.record(self.session) | _answer_record(view) | place
            yield record | {name: value for name, value in optional.items() if value}


def answer_of(view: RunView) -> str:
    """As text, with its files and buttons."""
    return answer_text(_answer_record(view))


def _answer_record(view: RunView) -> dict[str, Any]:
    extras = {"files": [file.name for file in view.files], "buttons": list(view.buttons)}
    return {"reply": view.answer or None} | {name: value for name, value in extras.items() if value}


def answer_text(record: Mapping[str, Any]) -> str:
    """Of a run's record. It is empty where nothing was sent."""
    extras = [f"[{name}: {' / '.join(record[name])}]" for name in ("files", "buttons") if record.get(name)]
    return "\n".join(filter(None, [record["reply"], *extras]))


def played_lines(lines: list[Line], contents: list[Content], messages: list[Message]) -> list[PlayedLine]:
    by_id = {message.item.id: message for message in messages}
    played, seen = [], Counter[tuple[object, ...]]()
    for line, content in zip(lines, contents, strict=True):
        message = by_id.pop(line.id, None)
        text = f"/{line.command}" if line.command else line.press or line.text
        # Ids and file names can be no more than places, which a later export shifts.
        identity = (line.role, isinstance(line.at, str) and line.seconds, text, content.file or bool(line.file))
        seen[identity] += 1
        played.append(
            PlayedLine(
                hashlib.sha256(ascii((identity, seen[identity])).encode()).hexdigest()[:12],
                line.at,
                line.seconds,
                line.sender,
                line.role,
                text,
                content,
                line.file.name if line.file else None,
                bool(line.edits),
                message.id if message else None,
                message.run_id if message else None,
                bool(message and message.joined),
                line.command,
                bool(message and message.item.press),
            )
        )
    return played
