"""What came of playing one conversation."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from midrun.intake.recordings.values import Line
from midrun.memory.values import Content, Message, Role
from midrun.memory.views import Conversation, RunView


@dataclass(frozen=True)
class PlayedLine:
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

    @property
    def words(self) -> str:
        return "\n".join(filter(None, [self.text, self.content.words]))


@dataclass(frozen=True)
class Check:
    name: str
    failure: str | None = None
    skipped: str | None = None
    """Why it was not checked."""


@dataclass(frozen=True)
class Played:
    recording: str
    session: str
    lines: list[PlayedLine] = field(default_factory=list)
    conversation: Conversation | None = None
    """None with `--no-agent`, or where there is an `error`."""
    checks: list[Check] = field(default_factory=list)
    error: str | None = None

    @property
    def runs(self) -> list[RunView]:
        return self.conversation.runs if self.conversation else []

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
            }

    def run_records(self) -> Iterator[dict[str, Any]]:
        for view in self.runs:
            yield view.record(self.session) | {"recording": self.recording}


def played_lines(lines: list[Line], contents: list[Content], messages: list[Message]) -> list[PlayedLine]:
    by_id = {message.item.id: message for message in messages}
    played = []
    for line, content in zip(lines, contents, strict=True):
        message = by_id.pop(line.id, None)
        played.append(
            PlayedLine(
                line.at,
                line.seconds,
                line.sender,
                line.role,
                line.text,
                content,
                line.file.name if line.file else None,
                bool(line.edits),
                message.id if message else None,
                message.run_id if message else None,
                bool(message and message.joined),
            )
        )
    return played
