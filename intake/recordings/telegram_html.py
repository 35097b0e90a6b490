"""Read Telegram Desktop's default export: a chat as messages.html, with the pages that follow it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from midrun.intake.recordings.attachments import locate
from midrun.intake.recordings.exported import NOTICES, UNSUPPORTED, ExportedChat, describe
from midrun.intake.recordings.source import NOT_UTF8, Source, open_text
from midrun.intake.recordings.telegram import Chat, deliver
from midrun.intake.recordings.telegram_messages import Entry

if TYPE_CHECKING:
    from lxml.html import HtmlElement

MAX_PAGE_BYTES = 50_000_000
"""Telegram starts a new page after 1,000 messages."""

_CHAT_PAGE = re.compile(r"class=[\"']page_body chat_page")
# These pages have no ids, so Telegram's own chats are known by name.
_OWN_CHATS = ("telegram", "telegram notifications", "verification codes", "replies", "saved messages")
_LISTED_TYPES = {"private": "personal_chat", "bot": "bot_chat", "channel": "public_channel"}
_NOT_INCLUDED = "(File not included.)"
_MEDIA_TYPES = {
    "media_voice_message": "voice_message",
    "media_audio_file": "audio_file",
    "media_video": "video_file",
    "video_file_wrap": "video_file",
}


def is_telegram_html(head: str) -> bool:
    return head.startswith("<") and bool(_CHAT_PAGE.search(head))


def read_telegram_html(source: Source) -> None:
    chat = Chat(ExportedChat(source.spool))
    listed = _chat_list(source.folder.parent.parent / "lists" / "chats.html")
    sender = forwarded_from = ""
    for page in _pages(source):
        if not chat.details:
            name = _text(_within(page, "page_header"))
            listed_name, kind = listed.get(source.folder.name, ("", ""))
            is_own = name.casefold() in _OWN_CHATS or listed_name.casefold() in _OWN_CHATS
            chat.details = {"name": name, "type": "verification_codes" if is_own else _LISTED_TYPES.get(kind, kind)}
        for message in page.find_class("message"):
            body = _child(message, "body")
            if body is None or "service" in message.classes or message.find_class("media_call"):
                if not message.get("id", "").startswith("message-"):  # That is the heading of a day.
                    chat.left_out[UNSUPPORTED if "not supported" in _text(body) else NOTICES] += 1
                continue
            # A message that is joined to the one before names neither its sender nor its origin again.
            sender = _name(body) or sender
            forward = _child(body, "forwarded")
            forwarded_from = "" if forward is None else _name(forward) or forwarded_from
            fields = _contents(body if forward is None else forward) | {
                "id": message.get("id", "").removeprefix("message"),
                "from": sender,
                "date": _date(body),
                "forwarded_from": forwarded_from or None,
            }
            try:
                entry = Entry.model_validate(fields)
                chat.lines.add(sender, entry.line(source, len(chat.lines) + 1))
            except ValueError as error:
                raise source.error(f"message {fields['id']}: {error}") from None
    deliver(source, [chat], whole_account=bool(listed))


def _pages(source: Source) -> Iterator["HtmlElement"]:
    path: Path | None = source.path.resolve()
    seen: set[Path] = set()
    while path and path not in seen:
        seen.add(path)
        source.attachments.add(path)  # So that a later page is no chat of its own.
        if path.stat().st_size > MAX_PAGE_BYTES:
            raise source.error(f"{path.name} is larger than {MAX_PAGE_BYTES // 1_000_000} MB")
        try:
            yield (page := _parse(path))
        except UnicodeError:
            raise source.error(f"{path.name}: {NOT_UTF8}") from None
        links = [link.get("href", "") for link in page.find_class("pagination") if _text(link).startswith("Next")]
        path = locate(source.folder, links[0]).path if links else None
        if links and not path:
            source.found.errors.append(source.error(f"its next page, {links[0]}, is missing; the rest is played"))


def _parse(path: Path) -> "HtmlElement":
    from lxml import html

    with open_text(path) as file:
        return html.document_fromstring(file.read().strip().encode() or b"<p>", html.HTMLParser(encoding="utf-8"))


@lru_cache(maxsize=1)
def _chat_list(path: Path) -> dict[str, tuple[str, str]]:
    """Each chat's name and type by its folder, where a whole account was exported."""
    if not path.is_file() or path.stat().st_size > MAX_PAGE_BYTES:
        return {}
    return {
        Path(entry.get("href", "")).parent.name: (_text(_within(entry, "name")), _text(_within(entry, "info")))
        for entry in _parse(path).find_class("entry")
    }


def _contents(body: "HtmlElement") -> dict[str, Any]:
    """As the fields of the same message in result.json."""
    fields: dict[str, Any] = {"text": _text(_child(body, "text"))}
    reply = _child(body, "reply_to")
    for link in [] if reply is None else reply.iter("a"):
        fields["reply_to_message_id"] = link.get("href", "").partition("#go_to_message")[2] or None
    wrap = _child(body, "media_wrap")
    if wrap is None or (media := next(wrap.iterchildren("a", "div"), None)) is None:
        return fields
    kinds, link, title = set(media.classes), media.get("href") or _NOT_INCLUDED, _text(_within(media, "title"))
    if "sticker_wrap" in kinds or (title == "Sticker" and "media_photo" in kinds):
        return fields | {"media_type": "sticker", "sticker_emoji": _text(_within(media, "status")).partition(",")[0]}
    if "animated_wrap" in kinds or (title == "Animation" and "media_video" in kinds):
        return fields | {"media_type": "animation"}
    if kinds & {"photo_wrap", "media_photo"}:
        return fields | {"photo": link}
    if known := kinds & _MEDIA_TYPES.keys():
        return fields | {"file": link, "media_type": _MEDIA_TYPES[min(known)]}
    if "media_file" in kinds:
        return fields | {"file": link, "file_name": title}
    if "media_poll" in kinds:
        answers = [{"text": _own_text(answer).removeprefix("- ")} for answer in media.find_class("answer")]
        return fields | {"poll": {"question": _text(_within(media, "question")), "answers": answers}}
    return fields | {"text": f"{_description(media, title)}\n{fields['text']}".strip()}


def _description(media: "HtmlElement", title: str) -> str:
    """Of a place, a contact, an invoice, or a kind that Telegram has yet to add."""
    kind = next((name.removeprefix("media_") for name in media.classes if name.startswith("media_")), "attachment")
    kind = "location" if kind == "venue" else kind.replace("_", " ")
    details = [title, _text(_within(media, "description")), _text(_within(media, "status"))]
    return describe(kind, *(each for each in details if each.casefold() != kind) if any(details) else [_text(media)])


def _date(body: "HtmlElement") -> str | None:
    """In ISO form: "UTC+01:00" would otherwise be read, as in POSIX, for an hour behind."""
    element = _child(body, "date")
    written = "" if element is None else element.get("title", "")
    return re.sub(r"^(\d\d)\.(\d\d)\.(\d{4}) (\S+)(?: UTC)?", r"\3-\2-\1T\4", written) or None


def _name(body: "HtmlElement") -> str:
    element = _child(body, "from_name")
    return "" if element is None else re.sub(r" via @\w+$", "", _own_text(element))


def _child(parent: "HtmlElement", name: str) -> "HtmlElement | None":
    return next((child for child in parent.iterchildren("div") if name in child.classes), None)


def _within(parent: "HtmlElement", name: str) -> "HtmlElement | None":
    return next(iter(parent.find_class(name)), None)


def _own_text(element: "HtmlElement") -> str:
    return " ".join((element.text or "").split())


def _text(element: "HtmlElement | None") -> str:
    parts = [] if element is None else element.xpath(".//text() | .//br")
    lines = "".join(part.replace("\n", " ") if isinstance(part, str) else "\n" for part in parts)
    return "\n".join(line.strip() for line in lines.split("\n")).strip()
