"""Text as Telegram messages: split within its limits, with Markdown turned into entities."""

from functools import lru_cache
from typing import Any

from midrun.intake.formatted_text import Formatted, utf16_length
from midrun.intake.markdown import from_markdown

MESSAGE_UNITS = 4096
MESSAGE_ENTITIES = 100
"""Telegram drops further ones in silence, and a link's address with them."""


@lru_cache(maxsize=32)  # A reply is asked for its parts once for each of them.
def to_messages(text: str, *, markdown: bool) -> list[Formatted]:
    return (from_markdown(text) if markdown else Formatted(text)).split(MESSAGE_UNITS, MESSAGE_ENTITIES)


def entities_of(message: Formatted) -> list[dict[str, Any]]:
    entities = []
    for span in message.spans:
        offset, length = utf16_length(message.text[: span.start]), utf16_length(message.text[span.start : span.end])
        entity = {"type": "text_link" if span.style == "link" else span.style, "offset": offset, "length": length}
        entities.append(entity | ({"url" if span.style == "link" else "language": span.detail} if span.detail else {}))
    return entities
