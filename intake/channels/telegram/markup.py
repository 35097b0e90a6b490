"""Text as Telegram messages: split within the length limit, with Markdown turned into entities."""

import re
from typing import Any

import telegramify_markdown

MESSAGE_UNITS = 4096

# What the converter would swallow, though a chat reply means it literally: `Optional<str>` as
# HTML, `$5-$9` as a formula, `2*3*4` as italics, `a || b` as a spoiler, `[1]: …` as a definition.
_LITERAL = re.compile(r"<(?!https?://\S+>)|\$|(?<=[^\W_])\*(?=[^\W_])|(?<= )\|(?=\| )|(?<=\]):")
# Noncharacters stand in for them meanwhile. They are as long in UTF-16, so offsets hold.
_HIDDEN = dict(zip("<$*|:", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4", strict=True))
_RESTORED = str.maketrans({stand_in: character for character, stand_in in _HIDDEN.items()})


def to_messages(text: str, *, markdown: bool) -> list[tuple[str, list[dict[str, Any]]]]:
    plain, entities = text, []
    if markdown:
        hidden = _LITERAL.sub(lambda match: _HIDDEN[match[0]], text)
        converted, found = telegramify_markdown.convert(hidden, latex_escape=False)
        if converted.strip():
            plain, entities = converted.translate(_RESTORED), found
    parts = telegramify_markdown.split_entities(plain, entities, MESSAGE_UNITS)
    return [(part, [_restored(entity.to_dict()) for entity in marks]) for part, marks in parts]


def _restored(entity: dict[str, Any]) -> dict[str, Any]:
    return {name: value.translate(_RESTORED) if isinstance(value, str) else value for name, value in entity.items()}
