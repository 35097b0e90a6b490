"""Read a WhatsApp export, from Android or iOS, in any language."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from midrun.intake.recordings import whatsapp_wording as wording
from midrun.intake.recordings.exported import NOTICES, ExportedChat
from midrun.intake.recordings.source import Source
from midrun.intake.recordings.team import plain_name
from midrun.intake.recordings.times import epoch_seconds
from midrun.intake.recordings.values import Line
from midrun.intake.recordings.whatsapp_bodies import Bodies
from midrun.intake.recordings.whatsapp_times import ANDROID, STYLES, Stamp, read_moments
from midrun.intake.recordings.whatsapp_wording import MARKS, squeeze, visible

_TITLE_LINES = 5
_SENDER = re.compile(r"([^\n]{1,120}?)(?::(?:[ \xa0]|$)|：)", re.MULTILINE)
_FORWARDED = "[Forwarded]"
_QUOTES = '"“”„«»'


@dataclass(slots=True)
class _Entry:
    stamp: Stamp
    flag: str
    """The direction mark before the timestamp, if there is one."""
    sender: str
    """Empty for a notice."""
    lines: list[str]

    @property
    def body(self) -> str:
        return "\n".join(line.rstrip() for line in self.lines)


def is_whatsapp(head: str) -> bool:
    lines = [line for line in head.split("\n") if line.strip()][: _TITLE_LINES + 1]
    return any(style.match(line) for line in lines for style in STYLES)


def read_whatsapp(source: Source) -> None:
    entries, mark = _read_entries(source)
    moments = read_moments(source, [entry.stamp for entry in entries])
    bodies = Bodies(source, mark, (entry.body for entry in entries if entry.sender))
    chat = ExportedChat(source.spool)
    for position, (entry, moment) in enumerate(zip(entries, moments, strict=True), 1):
        body, flagged = entry.body.removeprefix(_FORWARDED), bool(mark) and entry.flag == mark
        if _is_notice(entry, first=position == 1) or not (content := bodies.read(body, flagged)):
            source.found.left_out[NOTICES] += 1
            continue
        origin = "someone else" if body != entry.body else None
        at, seconds = moment.isoformat(), epoch_seconds(moment)
        line = Line(str(position), at, seconds, content.text, entry.sender, file=content.file, forwarded_from=origin)
        chat.add(entry.sender, line)
    if not chat:
        source.remark("no messages to play")
        return
    title = _title(source)
    _assume_team(chat, entries, title, mark)
    source.add_exported(title, chat)


def _read_entries(source: Source) -> tuple[list[_Entry], str]:
    """Also returns the mark by which this file sets off WhatsApp's own words, if it has one."""
    entries: list[_Entry] = []
    style: re.Pattern[str] | None = None
    for number, line in source.lines():
        # The first timestamp sets the style, so that a chat pasted into a message stays in that message.
        style = style or next((candidate for candidate in STYLES if candidate.match(line)), None)
        if style and (match := style.match(line)):
            flag = line.lstrip("\ufeff ")[0]
            sender, body = _split_sender(line[match.end() :])
            entries.append(_Entry(Stamp.of(match, number), flag if flag in MARKS else "", sender, [body]))
        elif entries:
            entries[-1].lines.append(line)
        elif wording.ENCRYPTED.search(line):
            source.found.left_out[NOTICES] += 1
        elif visible(line):
            source.remark(f"passed over line {number}, which comes before the first message")
    if not entries:
        raise source.error("no line begins with a date and time")
    return entries, "" if style is ANDROID else _own_mark(entries)


def _split_sender(rest: str) -> tuple[str, str]:
    match = _SENDER.match(rest)
    # A colon inside quotes belongs to a notice, such as one about a group's new name.
    # The desktop app puts a dash before every notice.
    if not match or rest.startswith("- ") or sum(map(match[1].count, _QUOTES)) % 2:
        return "", rest
    return " ".join(visible(match[1]).split()), rest[match.end() :]


def _own_mark(entries: list[_Entry]) -> str:
    if flag := next((entry.flag for entry in entries if entry.flag), ""):
        return flag
    # A notice without the mark shows that the file was edited, and then marks prove nothing.
    if any(not entry.sender and not entry.body.startswith(tuple(MARKS)) for entry in entries):
        return ""
    if entries[0].body.startswith(MARKS[1]) and _is_notice(entries[0], first=True):
        return MARKS[1]
    return MARKS[0] if any(MARKS[0] in entry.body for entry in entries) else ""


def _is_notice(entry: _Entry, first: bool) -> bool:
    """Some notices are written under the chat's name."""
    if not entry.sender:
        return True
    text = visible(entry.body)
    if first and wording.ENCRYPTED.search(text) and "?" not in text and len(text) > 60:
        return True
    return bool(wording.TAP_HINT.search(text))


def _title(source: Source) -> str:
    """iOS calls every export _chat.txt, and names the zip or folder around it."""
    label = PurePath(source.label)
    if label.stem.lower() != "_chat":
        return label.stem
    return re.sub(r"(?i)\.zip$", "", label.parent.name or source.folder.name)


def _assume_team(chat: ExportedChat, entries: list[_Entry], title: str, mark: str) -> None:
    senders = chat.senders
    deleters = {e.sender for e in entries if len(e.lines[0]) < 80 and squeeze(e.body) in wording.OWN_DELETED}
    if len(deleters) == 1:
        chat.assume_team(deleters, "their deleted messages show that the phone is theirs")
    chat.assume_team({name for name in senders if squeeze(name) in wording.YOU}, "the phone's owner")

    if "whatsapp" in title.lower() and (named := [name for name in senders if _mentions(title, name)]):
        chat.assume_customer({max(named, key=len)}, "the file is named after the other side")
    opening = entries[0]
    if _is_notice(opening, first=True) or (mark and opening.body.startswith(mark) and not opening.flag):
        chat.assume_customer({opening.sender}, "the chat is named after the other side")
    numbers = {name for name in senders if name.startswith("+") and plain_name(name).isdigit()}
    chat.assume_customer(numbers, "the other side is an unsaved phone number")


def _mentions(title: str, name: str) -> bool:
    name = plain_name(name)
    if name.isdigit():
        return name in re.sub(r"\D", "", title)
    return bool(re.search(rf"(?<![a-zа-я]){re.escape(name)}(?![a-zа-я])", plain_name(title)))
