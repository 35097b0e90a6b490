"""A conversation as a row of the inbox."""

import re
from dataclasses import dataclass

from midrun.memory.sessions import Session
from midrun.memory.views import Listed
from midrun.memory.words import stems
from midrun.pages.bubbles import in_brief

PREVIEW_CHARS = 140
CHARS_BEFORE_MATCH = 30


@dataclass(frozen=True)
class Row:
    session: Session
    undelivered: bool
    preview: list[str]
    """Plain stretches and words that a search matched, in turns."""
    found: int | None = None
    """The message that a search matched."""


def row(listed: Listed, query: str) -> Row:
    session, message = listed.session, listed.message
    if message is None:
        return Row(session, listed.undelivered, [])
    text = f"{message.words} {message.item.file.name if message.item.file else ''}"
    if (pattern := _pattern(query)) and (match := pattern.search(text)):
        start = max(match.start() - CHARS_BEFORE_MATCH, 0)
        start = start and (text.find(" ", start, match.start()) + 1 or match.start())
        excerpt = "…" * bool(start) + text[start : start + PREVIEW_CHARS]
        return Row(session, listed.undelivered, pattern.split(excerpt), message.id)
    author = f"{message.item.sender.name or 'Team'}: " if message.item.role == "team" else ""
    return Row(session, listed.undelivered, [author + in_brief(message)[:PREVIEW_CHARS]])


def _pattern(query: str) -> re.Pattern[str] | None:
    """Words that begin as the query's stems do. The stem of "delivery" is "deliveri", and "ё" is stored as "е"."""
    beginnings = [re.escape(stem.removesuffix("i") or stem).replace("е", "[её]") for stem in stems(query)[:32]]
    return re.compile(rf"(?<![^\W_])((?:{'|'.join(beginnings)})[^\W_]*)", re.IGNORECASE) if beginnings else None
