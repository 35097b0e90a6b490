"""Read a JSON Lines recording: check every line once, and keep only where each conversation's lines are."""

from array import array
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from midrun.intake.recordings.attachments import locate
from midrun.intake.recordings.ids import as_id
from midrun.intake.recordings.jsonl_schema import KEYS, Row, explain
from midrun.intake.recordings.source import Source
from midrun.intake.recordings.times import never_back, read_time
from midrun.intake.recordings.values import Line, RecordedChat, RecordingError

_MAX_ERRORS = 20


@dataclass(slots=True)
class _Conversation:
    source: Source
    offsets: "array[int]"
    dated: bool | None = None
    """Whether its times are dates rather than seconds."""
    agent: str | None = None

    def __call__(self) -> list[Line]:
        rows = [Row.model_validate_json(record) for record in self.source.spool.get(self.offsets)]
        order = self.source.date_order
        recorded = [None if row.at is None or row.at == "" else read_time(row.at, order) for row in rows]
        time = next(filter(None, recorded), (0, 0.0))
        timed = [(time := own or time, row) for own, row in zip(recorded, rows, strict=True)]
        if all(recorded):
            timed.sort(key=lambda pair: pair[0][1])
        clock = never_back([seconds for (_, seconds), _ in timed])
        names = {name for row in rows for name in (row.id, row.reply_to, row.edits)}
        lines, sender_ids = [], dict[str | None, str]()
        for index, ((at, _), row) in enumerate(timed):
            sender_id = sender_ids[row.sender] = row.sender_id or sender_ids.get(row.sender, "")
            lines.append(self._line(row, row.id or _unused(f"#{index + 1}", names), sender_id, at, clock[index]))
        return lines

    def _line(self, row: Row, line_id: str, sender_id: str, at: float | str, seconds: float) -> Line:
        return Line(
            id=line_id,
            at=at,
            seconds=seconds,
            text=row.text or "",
            sender=row.sender or "",
            role=row.role or ("team" if self.source.team.includes(row.sender) else "customer"),
            file=locate(self.source.folder, row.file) if row.file else None,
            reply_to=row.reply_to or None,
            edits=row.edits or None,
            expect=row.expect.value() if row.expect else None,
            sender_id=sender_id,
            context=row.context,
            command=row.command,
            press=row.press or None,
        )


def is_jsonl(head: str) -> bool:
    first = _object(head.lstrip().partition("\n")[0])
    return bool(first.keys() & {"text", "file", "command", "press"}) and (
        "session" in first or first.keys() <= set(KEYS)
    )


def read_jsonl(source: Source) -> None:
    """A bad line costs its conversation or, if it does not say which that is, the whole recording."""
    conversations: dict[str, _Conversation] = {}
    refused: set[str] = set()
    errors: list[RecordingError] = []
    default_session = source.path.stem
    for number, line in source.lines():
        # Files that were joined together have a byte order mark in the middle.
        if not (record := line.lstrip("\ufeff").strip().encode()):
            continue
        try:
            row = Row.model_validate_json(record)
            session = row.session or default_session
            if (conversation := conversations.get(session)) is None:
                conversation = conversations[session] = _Conversation(source, array("q"))
            _check(row, conversation)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else str(error)
            named = as_id(_object(record).get("session"))
            if not named or not isinstance(named, str):
                raise source.error(cause, number) from None
            if named not in refused and len(errors) < _MAX_ERRORS:
                errors.append(source.error(f'{cause} (session "{named}" is left out)', number))
            refused.add(named)
        else:
            conversation.offsets.append(source.spool.put(record))

    if len(refused) > len(errors):
        errors.append(source.error(f"{len(refused) - len(errors):,} more sessions have errors"))
    if not conversations and not errors:
        raise source.error("the recording holds no messages")
    source.found.errors += errors
    source.found.chats += [
        RecordedChat(source.recording, session, conversation, agent=conversation.agent)
        for session, conversation in conversations.items()
        if session not in refused and conversation.offsets
    ]


def _check(row: Row, conversation: _Conversation) -> None:
    source = conversation.source
    if row.text is None and not (row.file or row.command or row.press):
        raise ValueError('a message needs "text" or "file", or else "press" or "command"')
    if (row.command or row.press) and (row.text or row.file or row.role == "team" or (row.command and row.press)):
        raise ValueError(f'"{"press" if row.press else "command"}" is a customer\'s line with nothing else to say')
    if row.agent:
        if conversation.agent not in (None, row.agent):
            raise ValueError(f'"agent" is "{conversation.agent}" in an earlier line of the session')
        conversation.agent = row.agent
    if row.at is not None and row.at != "":
        dated = isinstance(read_time(row.at, source.date_order)[0], str)
        if conversation.dated not in (None, dated):
            raise ValueError('"at" is seconds in some lines of the session and a date in others')
        conversation.dated = dated
    if row.file:
        source.note_attachment(row.file)
    source.team.includes(row.sender)  # a name that is never met gets a remark


def _object(line: str | bytes) -> dict[str, Any]:
    try:
        value = from_json(line if isinstance(line, bytes) else line.encode(errors="replace"))
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _unused(name: str, taken: set[str | None]) -> str:
    while name in taken:
        name = "#" + name
    return name
