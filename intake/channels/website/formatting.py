"""A text as nested pieces, from which the script builds elements. No markup travels to the browser."""

import re
from collections import deque
from functools import lru_cache
from typing import Any, NamedTuple

from midrun.intake.formatted_text import Formatted
from midrun.intake.markdown import from_markdown

Piece = str | dict[str, Any]

_TAGS = {"bold": "b", "italic": "i", "strikethrough": "s", "link": "a"}
_BARE_LINK = re.compile(r"(https?://[^\s<>\"]*[^\s<>\")\].,;:!?'])")
_LIST_ITEM = re.compile(r"^ *(?:•|\d+\.) .+", re.MULTILINE)


class _Element(NamedTuple):
    start: int
    end: int
    tag: str
    url: str = ""


@lru_cache(maxsize=4096)  # A page is put together again at each change.
def pieces_of(text: str, *, markdown: bool) -> list[Piece]:
    formatted = from_markdown(text) if markdown else Formatted(text)
    return _nested(formatted.text, deque(_elements(formatted)), 0, len(formatted.text), finds_links=True)


def _elements(formatted: Formatted) -> list[_Element]:
    """Each before those inside it. A list's item is a `span`, so that its further lines can be indented."""
    text = formatted.text
    elements = [
        _Element(each.start, each.end, _TAGS.get(each.style, each.style), each.detail) for each in formatted.spans
    ]
    if not any("\n" in text[each.start : each.end] for each in elements):  # Or an item could cut one in two.
        elements[:0] = [_Element(*match.span(), "span") for match in _LIST_ITEM.finditer(text)]
    return sorted(elements, key=lambda each: (each.start, -each.end))


def _nested(text: str, elements: deque[_Element], start: int, end: int, *, finds_links: bool) -> list[Piece]:
    """Takes those of the elements that begin in this stretch."""
    pieces: list[Piece] = []
    while elements and elements[0].start < end:
        each = elements.popleft()
        pieces += _unstyled(text[start : each.start], finds_links)
        is_literal = each.tag in ("a", "code", "pre")
        inner = _nested(text, elements, each.start, each.end, finds_links=finds_links and not is_literal)
        pieces.append({"url": each.url, "text": inner} if each.tag == "a" else {"tag": each.tag, "text": inner})
        start = each.end
    return pieces + _unstyled(text[start:end], finds_links)


def _unstyled(text: str, finds_links: bool) -> list[Piece]:
    parts = _BARE_LINK.split(text) if finds_links else [text]
    return [{"url": part, "text": [part]} if at % 2 else part for at, part in enumerate(parts) if part]
