"""Read Telegram Desktop's result.json: one chat or a whole account."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from midrun.intake.recordings.exported import NOTICES, UNSUPPORTED, ExportedChat
from midrun.intake.recordings.ids import as_id
from midrun.intake.recordings.json_stream import Event, JsonStream
from midrun.intake.recordings.source import NOT_UTF8, NotARecording, Source, open_text
from midrun.intake.recordings.telegram_messages import Entry
from midrun.intake.recordings.values import RecordingError

_ACCOUNT = re.compile(r'"personal_information"\s*:|"(left_)?chats"\s*:\s*\{|"about"\s*:\s*"[^"]{0,999}Telegram')
_CHAT = re.compile(r'"messages"\s*:\s*\[')
_CHAT_DETAILS = re.compile(r'"(date_unixtime|from_id|actor_id)"\s*:|"type"\s*:\s*"personal_chat"|"from"\s*:')
_NO_CUSTOMERS = ("public_channel", "private_channel", "saved_messages")
_SERVICE_KINDS = ("verification_codes", "replies")
_SERVICE_IDS = ("777000", "489000", "1271266957")
"""Telegram's own chats, by kind and by id. They hold login codes, which must reach no model."""
PASSED_OVER = "messages in channels, Saved Messages and Telegram's own chats"


@dataclass
class Chat:
    lines: ExportedChat
    details: dict[str, Any] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    error: tuple[str, int] | None = None
    """The cause and line of its first bad message."""

    def detail(self, key: str) -> str:
        return str(as_id(self.details.get(key)) or "")


def is_telegram(head: str) -> bool:
    if not head.startswith("{"):
        return False
    return bool(_ACCOUNT.search(head) or (_CHAT.search(head) and _CHAT_DETAILS.search(head)))


def read_telegram(source: Source) -> None:
    with open_text(source.path) as file:
        export = _Export(source, JsonStream(file))
        try:
            export.read()
        except ValueError as error:
            cause = NOT_UTF8 if isinstance(error, UnicodeError) else str(error)
            failure = source.error(cause, export.stream.line)
            if not export.chats:
                raise failure from None
            # An export that was interrupted still has its earlier chats whole.
            source.found.errors.append(RecordingError(f"{failure}; the chats before that line are played"))
    if not export.chats:
        raise NotARecording(f"{source.label}: not a Telegram export with chats in it")
    deliver(source, export.chats, export.owner_id, whole_account=export.whole_account)


class _Export:
    def __init__(self, source: Source, stream: JsonStream) -> None:
        self.source = source
        self.stream = stream
        self.chats: list[Chat] = []
        self.owner_id = ""
        self.whole_account = False

    def read(self) -> None:
        for start in self.stream.document():
            self._read_object(start, top=True)

    def _read_object(self, start: Event, top: bool) -> None:
        """A single chat's export is that chat's object; an account's has such objects in lists."""
        chat = Chat(ExportedChat(self.source.spool))
        is_chat = False
        for key, value in self.stream.members(start):
            if key == "messages":
                is_chat = True
                self._read_messages(value, chat)
            elif key in ("name", "type", "id"):
                chat.details[key] = self.stream.build(value)
            elif top and key in ("chats", "left_chats"):
                self._read_chat_list(value)
            elif top and key == "personal_information":
                owner = self.stream.build(value)
                self.owner_id = str(as_id(owner.get("user_id")) or "") if isinstance(owner, dict) else ""
            else:
                self.stream.skip(value)
        if is_chat:
            self.chats.append(chat)

    def _read_chat_list(self, start: Event) -> None:
        self.whole_account = True
        for key, value in self.stream.members(start):
            if key != "list":
                self.stream.skip(value)
                continue
            for item in self.stream.items(value):
                self._read_object(item, top=False)

    def _read_messages(self, start: Event, chat: Chat) -> None:
        if start[0] != "start_array":
            chat.error = ('"messages" should be a list', self.stream.line)
        for item in self.stream.items(start):
            line_number = self.stream.line
            fields = self.stream.build(item)
            if chat.error:
                continue
            if isinstance(fields, dict) and fields.get("type") in ("service", "unsupported"):
                chat.left_out[NOTICES if fields["type"] == "service" else UNSUPPORTED] += 1
                continue
            try:
                entry = Entry.model_validate(fields)
                chat.lines.add(entry.sender_id, entry.line(self.source, len(chat.lines) + 1))
            except ValidationError as error:
                place = error.errors()[0]["loc"]
                cause = f'"{place[0]}" has a value of the wrong type' if place else "not a message"
                chat.error = (cause, line_number)
            except (ValueError, OverflowError, OSError) as error:
                chat.error = (str(error), line_number)


def deliver(source: Source, chats: list[Chat], owner_id: str = "", *, whole_account: bool) -> None:
    """Give the source those chats that can have customers in them."""
    for chat in chats:
        session = chat.detail("name") or chat.detail("id") or source.recording.stem
        is_service = chat.detail("type") in _SERVICE_KINDS or chat.detail("id") in _SERVICE_IDS
        if is_service or (whole_account and chat.detail("type") in _NO_CUSTOMERS):
            source.found.left_out[PASSED_OVER] += len(chat.lines) + chat.left_out.total()
        elif chat.error:
            cause, line = chat.error
            source.found.errors.append(source.error(f'{cause} ("{session}" is left out)', line))
        else:
            source.found.left_out += chat.left_out
            if chat.lines:
                _assume_team(chat, owner_id, whole_account)
                source.add_exported(session, chat.lines, chat.detail("id") or None)
    if not (source.exported or source.found.errors or source.found.left_out[PASSED_OVER]):
        source.remark("no messages to play")


def _assume_team(chat: Chat, owner_id: str, whole_account: bool) -> None:
    lines, chat_id, kind = chat.lines, chat.detail("id"), chat.detail("type")
    owner = {owner_id, f"user{owner_id}"} if owner_id else set()
    # Older exports call a chat by the first name alone, and give it an id of its own.
    namesakes = {key for key, name in lines.senders.items() if f"{name} ".startswith(f"{chat.detail('name')} ")}
    partner = ({chat_id, f"user{chat_id}"} & lines.senders.keys() if chat_id else set()) or namesakes
    lines.owner_known = bool(owner)
    if f"channel{chat_id}" in lines.senders:
        lines.assume_team(owner | {f"channel{chat_id}"}, "the owner or the group's own name")
    lines.assume_team(owner, "the account's owner")
    if kind == "bot_chat" and not whole_account:
        lines.assume_team(partner, "the bot")
    elif kind in ("personal_chat", "") and not owner:
        reason = "the chat is named after the other side"
        lines.assume_customer(partner, reason)
        if chat_id and not partner and len(lines.senders) == 1:
            lines.assume_team({key for key in lines.senders if key.startswith("user")}, reason)
