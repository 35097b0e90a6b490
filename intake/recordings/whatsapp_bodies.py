"""What the words after a WhatsApp sender's name stand for: text, a file, or nothing that anybody wrote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from midrun.intake.recordings import whatsapp_wording as wording
from midrun.intake.recordings.attachments import NOT_EXPORTED, kind_of, locate
from midrun.intake.recordings.exported import describe
from midrun.intake.recordings.source import Source
from midrun.intake.recordings.values import RecordedFile
from midrun.intake.recordings.whatsapp_wording import squeeze, visible
from midrun.memory.values import Kind

_NAME = r"(?P<name>[^<>\n]{1,255}\.\w{1,8})"
_IOS_FILE = re.compile(rf"<\s?(?P<words>[^<>:：\n]{{1,40}})[:：]\s?{_NAME}\s?>")
_ANDROID_FILE = re.compile(r"(?P<name>.{1,255}\.\w{0,8})\s?[(<（](?P<words>[^()<>\d]{2,40})[)>）]")
_GENERATED_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d{4}|\d{8}-")
_ANGLED_WORDS = re.compile(r"<([^<>\d=/@:\"\n]{4,60})>\Z")
_CAPTIONED_OMISSION = re.compile(rf"<([\w ]{{3,24}}) (?:{wording.OMITTED.pattern})>", re.IGNORECASE)
_UNMARKED_OMISSION = re.compile(rf"([\w ]{{3,24}}) (?:{wording.OMITTED.pattern})", re.IGNORECASE)
_LOCATION = re.compile(r"[^:\n]{1,30}[:：]\s?https://maps\.google\.com/\?q=(-?[\d.]+),(-?[\d.]+)")
_PLACE = re.compile(
    r"(.{1,300}?)[:：]?\s(https://(?:foursquare\.com|maps\.google\.com|maps\.apple\.com)/\S*)", re.DOTALL
)
_POLL_OPTION = re.compile(r"[^:a-z]{2,20}: (.+) \([^()]{0,20}\d[^()]{0,20}\)")
_DOCUMENT_TITLE = re.compile(r"(.{1,255}\.\w{1,5})(?:\s•\s.{1,40})?")
_STICKER_NAME = re.compile(r"STK-\d{8}-WA|\d{8}-STICKER-")
_KINDS: dict[str, Kind] = {"document": "document", "voice": "voice", "image": "image"}
_LONGEST_PHRASE = 400


@dataclass(frozen=True)
class Content:
    text: str = ""
    file: RecordedFile | None = None


class Bodies:
    """`mark` is the direction mark that iOS puts before its own words; empty where it tells nothing."""

    def __init__(self, source: Source, mark: str, bodies: Iterable[str]) -> None:
        self._source = source
        self._mark = mark
        # The file's own word for "attached", learnt from the lines where nothing else can be meant.
        self._attached_words = {
            match["words"]
            for body in bodies
            if (match := _file_marker(visible(body)))
            and (_GENERATED_NAME.match(match["name"]) or locate(source.folder, match["name"]).path)
        }

    def read(self, body: str, flagged: bool) -> Content | None:
        """`flagged` says that the whole line began with the mark, as those with media do."""
        body = self._without_edit_note(body.strip())
        text = visible(body)
        if len(text) < _LONGEST_PHRASE and squeeze(text) in wording.NOT_MESSAGES:
            return None
        if content := self._attached(text) or _location(text) or _poll(text) or self._omitted(body, flagged):
            return content
        return _in_own_words(text) if self._mark and body.startswith(self._mark) else Content(text)

    def _without_edit_note(self, body: str) -> str:
        tail = body[-70:]
        if (note := _ANGLED_WORDS.search(tail)) and visible(before := body.removesuffix(note[0])):
            marked = bool(self._mark) and before.endswith(self._mark)
            if marked or (wording.EDITED.search(note[1]) and _is_phrase(note[1])):
                return before.rstrip(wording.INVISIBLE + " ")
        return body

    def _attached(self, text: str) -> Content | None:
        match = _file_marker(text)
        if not match or not (match["words"] in self._attached_words or wording.ATTACHED.search(match["words"])):
            return None
        name = match["name"].strip()
        caption = (text[: match.start()] + text[match.end() :]).strip()
        if (title := _DOCUMENT_TITLE.fullmatch(caption)) and name.endswith(title[1]):
            caption = ""
        if _STICKER_NAME.match(name):
            return _described("sticker", caption)
        if re.match(r"\d{8}-GIF-", name):
            return _described("GIF", caption)
        if name.lower().endswith(".vcf"):
            return _described("contact", caption, re.sub(r"^\d{8}-", "", name[:-4]))
        self._source.note_attachment(name)
        return Content(caption, locate(self._source.folder, name))

    def _omitted(self, body: str, flagged: bool) -> Content | None:
        text = visible(body)
        first_line, _, rest = text.partition("\n")
        if text in ("", "null"):  # media to be viewed once leaves no more than this
            return _not_exported("", "")
        if text == "<unknown message>":
            return _described("message that the export does not show", "")
        if words := _CAPTIONED_OMISSION.match(text):
            return _not_exported(words[1], text[words.end() :].strip())
        if (words := _ANGLED_WORDS.match(first_line.strip())) and _is_phrase(words[1]):
            return _not_exported(words[1], rest.strip())
        if flagged and self._mark in body:
            before, _, after = body.rpartition(self._mark)
            placeholder, _, rest = after.partition("\n")
            return _not_exported(placeholder, visible(f"{before}\n{rest}"))
        if (words := _UNMARKED_OMISSION.fullmatch(text)) and not self._mark and _media_named(words[1]):
            return _not_exported(words[1], "")
        return None


def _file_marker(text: str) -> re.Match[str] | None:
    if "<" not in text and "(" not in text and "（" not in text:
        return None
    return _IOS_FILE.search(text) or _ANDROID_FILE.fullmatch(text.partition("\n")[0].rstrip())


def _is_phrase(words: str) -> bool:
    """Unlike an HTML tag that somebody typed."""
    return " " in words.strip() or not words.isascii()


def _media_named(words: str) -> str:
    return next((media for media, stems in wording.MEDIA.items() if stems.search(words)), "")


def _not_exported(placeholder: str, caption: str) -> Content:
    media = _media_named(placeholder)
    if media and media not in _KINDS:
        return _described(media, caption)
    if (title := _DOCUMENT_TITLE.fullmatch(caption)) and (media == "document" or kind_of(title[1]) != "file"):
        return Content("", RecordedFile(title[1], kind_of(title[1]), error=NOT_EXPORTED))
    return Content(caption, RecordedFile("media", _KINDS.get(media, "file"), error=NOT_EXPORTED))


def _described(what: str, caption: str, *details: str) -> Content:
    return Content(f"{describe(what, *details)}\n{caption}".strip())


def _location(text: str) -> Content | None:
    match = _LOCATION.fullmatch(text)
    return Content(describe("location", match[1], match[2])) if match else None


def _in_own_words(text: str) -> Content | None:
    """What iOS words itself is a notice, unless it holds something that the sender chose."""
    if place := _PLACE.fullmatch(text):
        return Content(describe("location", " ".join(place[1].split()), place[2]))
    if wording.LOCATION.search(text):
        return Content(describe("location"))
    return Content(text) if "\n" in text or "://" in text else None


def _poll(text: str) -> Content | None:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) < 4 or not lines[0].endswith(":") or lines[0] != lines[0].upper():
        return None
    options = [match[1] for line in lines[2:] if (match := _POLL_OPTION.fullmatch(line))]
    if len(options) < len(lines) - 2:
        return None
    return Content(describe("poll", f"{lines[1]} ({' / '.join(options)})"))
