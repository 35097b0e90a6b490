"""A conversation as a row of the inbox."""

from dataclasses import dataclass
from itertools import pairwise

from midrun.memory.finding import Found
from midrun.memory.listing import Listed
from midrun.memory.notes import PrivateNote
from midrun.memory.outbox import Reply
from midrun.memory.values import Message
from midrun.memory.words import matching_spans
from midrun.pages.bubbles import in_brief

PREVIEW_CHARS = 140
CHARS_BEFORE_MATCH = 30

_STRETCH_CHARS = 2000
_MOST_STRETCHES = 4


@dataclass(frozen=True)
class Row:
    listed: Listed
    preview: list[str]
    """Plain stretches and words that a search matched, in turns."""
    found: str | None = None
    """The key of the bubble that a search matched."""


def row(listed: Listed) -> Row:
    """It has the last word, whoever said it."""
    message, reply = listed.message, listed.reply
    if reply and not reply.body.item_id and not (message and message.accepted_at > reply.created_at):
        return Row(listed, [_author(reply) + searched_text(reply)[:PREVIEW_CHARS]])
    return Row(listed, [_author(message) + in_brief(message)[:PREVIEW_CHARS]] if message else [])


def found_row(found: Found, query: str) -> Row:
    listed, match = found.listed, found.match
    if isinstance(match, str):
        return row(listed) if match == listed.session.title else Row(listed, ["With ", match])
    first, *rest = _excerpt(searched_text(match), query)
    return Row(listed, [_author(match) + first, *rest], key_of(match))


def key_of(said: Message | Reply | PrivateNote) -> str:
    return f"{'message' if isinstance(said, Message) else 'reply' if isinstance(said, Reply) else 'note'}-{said.id}"


def searched_text(said: Message | Reply | PrivateNote) -> str:
    if isinstance(said, Message):
        return f"{said.words} {said.item.file.name if said.item.file else ''}"
    return said.body.words.replace("**", "") if isinstance(said, Reply) else said.text


def matched_words(text: str, query: str) -> list[str]:
    return sorted({text[start:end] for start, end in matching_spans(text[: _STRETCH_CHARS * 10], query)})


def _author(said: Message | Reply | PrivateNote) -> str:
    if isinstance(said, PrivateNote):
        return f"Note by {said.author}: "
    if isinstance(said, Reply):
        return "Notice: " if said.body.kind == "notice" else "Agent: "
    if said.item.role != "team":
        return ""
    return "Notification: " if said.item.notifies else f"{said.item.sender.name or 'Team'}: "


def _excerpt(text: str, query: str) -> list[str]:
    """Around the first match. Stemming is slow, so a long document is looked at only where the query's words begin."""
    folded = text.lower()
    hints = (folded.find(word[:4]) for word in query.lower().split()[:_MOST_STRETCHES] if len(text) > _STRETCH_CHARS)
    for near in dict.fromkeys([*(max(at - CHARS_BEFORE_MATCH * 2, 0) for at in hints if at >= 0), 0]):
        if spans := matching_spans(stretch := text[near : near + _STRETCH_CHARS], query):
            start = max(spans[0][0] - CHARS_BEFORE_MATCH, 0)
            start = start and (stretch.find(" ", start, spans[0][0]) + 1 or spans[0][0])
            end = max(start + PREVIEW_CHARS, spans[0][1])
            cuts = [start, *(edge for span in spans if span[1] <= end for edge in span), end]
            first, *rest = (stretch[one:other] for one, other in pairwise(cuts))
            return ["…" * bool(near + start) + first, *rest]
    return [text[:PREVIEW_CHARS]]
