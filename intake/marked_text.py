"""Formatted text in the markup that messengers share: *bold*, _italic_, ~struck~, `code`, fences and quoted lines."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from midrun.intake.formatted_text import Formatted, Span, utf16_length
from midrun.intake.markdown import from_markdown

MOST_SPANS = 500
"""In one message. It keeps the search for a message's end quick."""

_MARKS = {"bold": "*", "italic": "_", "strikethrough": "~", "code": "`"}
_WORDS_OF_LINE = re.compile(r"\S(?:[^\n]*\S)?")


@dataclass(frozen=True)
class Dialect:
    link: Callable[[str], tuple[str, str]] = lambda url: ("", f" ({url})")
    """What goes before and after a link's words."""
    escape: Callable[[str], str] = str

    @lru_cache(maxsize=32)  # noqa: B019  A dialect lives for good, and a reply is split once for each of its parts.
    def messages(self, text: str, most_units: int, *, markdown: bool, last_units: int | None = None) -> list[str]:
        """Each fits in `most_units` of UTF-16 with its marks, and the last one in `last_units`."""
        parts = self._split(from_markdown(text) if markdown else Formatted(text), most_units, most_units)
        if last_units and parts:
            parts[-1:] = self._split(parts[-1], last_units, last_units)
        return [self._marked(part) for part in parts]

    def _split(self, text: Formatted, units: int, most_units: int) -> list[Formatted]:
        parts = []
        for part in text.split(units, MOST_SPANS):
            length = utf16_length(self._marked(part))
            if length <= most_units or len(part.text) == 1:
                parts.append(part)
            else:
                shorter = utf16_length(part.spelled_out()) * most_units // length
                parts += self._split(part, max(min(shorter, units - 1), 1), most_units)
        return parts

    def _marked(self, text: Formatted) -> str:
        opening: dict[int, str] = defaultdict(str)
        closing: dict[int, str] = defaultdict(str)
        reach: dict[str, int] = defaultdict(int)
        for span in sorted(text.spans, key=lambda span: (span.style != "blockquote", span.start, -span.end)):
            if span.start < reach[span.style]:  # Inside its own kind, a mark would end the outer one.
                continue
            reach[span.style] = span.end
            for start, end, before, after in self._marks(text.text, span):
                opening[start] += before
                closing[end] = after + closing[end]
        cuts = sorted({0, len(text.text), *opening, *closing})
        return "".join(
            opening[start] + self.escape(text.text[start:end]) + closing[end] for start, end in pairwise(cuts)
        )

    def _marks(self, text: str, span: Span) -> Iterator[tuple[int, int, str, str]]:
        if span.style == "link":
            yield span.start, span.end, *self.link(span.detail)
        elif span.style == "pre":
            yield span.start, span.end, "```", "```"
        else:
            # A mark holds for one line, and only at the edge of a word: elsewhere it would show as it is.
            for line in _WORDS_OF_LINE.finditer(text, span.start, span.end):
                start, end = line.span()
                if span.style == "blockquote":
                    yield start, end, "> ", ""
                elif not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                    yield start, end, _MARKS[span.style], _MARKS[span.style]
