"""One entry of a Telegram Desktop export, as a line."""

import posixpath
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from midrun.intake.recordings.attachments import NOT_EXPORTED, kind_of, locate
from midrun.intake.recordings.exported import describe
from midrun.intake.recordings.ids import Id
from midrun.intake.recordings.source import Source
from midrun.intake.recordings.telegram_rich_text import checklist_text, rich_text
from midrun.intake.recordings.times import read_time
from midrun.intake.recordings.values import Line, RecordedFile
from midrun.memory.values import Kind

_SOUND = {"voice_message", "video_message", "audio_file", "video_file"}


class _Lenient(BaseModel):
    """Telegram adds keys with every release, so unknown ones are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Entity(_Lenient):
    text: str | None = None


_Text = str | list[str | _Entity] | None


class _Choice(_Lenient):
    text: _Text = None


class _Choices(_Lenient):
    question: _Text = None
    title: _Text = None
    answers: list[_Choice] = []

    def words(self) -> str:
        answers = " / ".join(_plain(answer.text) for answer in self.answers)
        return f"{_plain(self.question or self.title)} ({answers})"


class Entry(_Lenient):
    id: Id = None
    date: str | None = None
    date_unixtime: str | None = None
    sender: str | None = Field(None, alias="from")
    from_id: Id = None
    text: _Text = None
    rich_message: dict[str, Any] | None = None
    checklist: dict[str, Any] | None = None
    reply_to_message_id: Id = None
    reply_to_peer_id: str | None = None
    forwarded_from: str | None = None
    photo: str | None = None
    file: str | None = None
    file_name: str | None = None
    media_type: str | None = None
    mime_type: str | None = None
    sticker_emoji: str | None = None
    location_information: dict[str, Any] | None = None
    place_name: str | None = None
    address: str | None = None
    contact_information: dict[str, Any] | None = None
    poll: _Choices | None = None
    todo_list: _Choices | None = None
    invoice_information: dict[str, Any] | None = None
    game_title: str | None = None

    @property
    def sender_id(self) -> str:
        return self.from_id or self.sender or ""

    def line(self, source: Source, position: int) -> Line:
        at, seconds = self._time(source)
        description = self._description()
        file = None if description else self._file(source)
        text = "\n".join(filter(None, [description, _plain(self.text) or rich_text(self.rich_message)]))
        return Line(
            id=self.id or f"#{position}",
            at=at,
            seconds=seconds,
            text=text if text or file else describe("message without content"),
            sender=self.sender or self.sender_id,
            file=file,
            # An id from another chat would point at the wrong message here.
            reply_to=None if self.reply_to_peer_id else self.reply_to_message_id,
            forwarded_from=self.forwarded_from,
            sender_id=(self.from_id or "").removeprefix("user"),
        )

    def _time(self, source: Source) -> tuple[float | str, float]:
        """`date` is what the user saw; `date_unixtime` does not jump when the clocks change."""
        if self.date_unixtime:
            _, seconds = read_time(self.date_unixtime, source.date_order)
            with suppress(ValueError):
                return read_time(self.date or "", source.date_order)[0], seconds
            return datetime.fromtimestamp(seconds, UTC).isoformat(), seconds
        if self.date:
            return read_time(self.date, source.date_order)
        raise ValueError("the message has no date")

    def _description(self) -> str:
        if self.media_type == "sticker":
            return describe("sticker", self.sticker_emoji)
        if self.media_type == "animation":
            return describe("GIF")
        if place := self.location_information:
            where = (self.place_name, self.address, place.get("latitude"), place.get("longitude"))
            return describe("location", *where)
        if contact := self.contact_information:
            name = " ".join(str(contact.get(key) or "") for key in ("first_name", "last_name")).strip()
            return describe("contact", name, contact.get("phone_number"))
        if self.poll:
            return describe("poll", self.poll.words())
        if self.todo_list:
            return describe("checklist", self.todo_list.words())
        if self.checklist:
            return describe("checklist", checklist_text(self.checklist))
        if self.invoice_information:
            return describe("invoice", self.invoice_information.get("title"))
        return describe("game", self.game_title) if self.game_title else ""

    def _file(self, source: Source) -> RecordedFile | None:
        if not (recorded := self.photo or self.file):
            return None
        kind = self._kind(recorded)
        if recorded.startswith("(File "):
            name = self.file_name or self.media_type or ("photo" if self.photo else "file")
            return RecordedFile(posixpath.basename(name), kind, error=NOT_EXPORTED)
        source.note_attachment(recorded)
        return locate(source.folder, recorded, kind)

    def _kind(self, recorded: str) -> Kind:
        if self.photo:
            return "image"
        if self.media_type in _SOUND:
            return "voice"
        return kind_of(self.file_name or recorded, self.mime_type)


def _plain(text: _Text) -> str:
    if not isinstance(text, list):
        return text or ""
    return "".join(part if isinstance(part, str) else part.text or "" for part in text)
