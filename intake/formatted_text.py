"""Text with styled stretches, in no channel's markup, and its splitting into messages."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Style = Literal["bold", "italic", "strikethrough", "code", "pre", "blockquote", "link"]


@dataclass(frozen=True)
class Span:
    style: Style
    start: int
    end: int
    detail: str = ""
    """A link's address, or a code block's language."""


@dataclass(frozen=True)
class Formatted:
    text: str
    spans: Sequence[Span] = ()
    """In the order of their starts."""

    def spelled_out(self) -> str:
        """As plain text, with each link's address after its words."""
        text = self.text
        for link in sorted((span for span in self.spans if span.style == "link"), key=lambda span: -span.end):
            text = f"{text[: link.end]} ({link.detail}){text[link.end :]}"
        return text

    def split(self, most_units: int, most_spans: int) -> list["Formatted"]:
        """Each message fits in so many UTF-16 units even when it is spelled out. Lines and words stay whole."""
        messages, start = [], 0
        while start < len(self.text):
            rest = self._part(start, start + most_units + 1)
            end = rest._longest_fit(most_units, most_spans)
            if start + end < len(self.text):
                breaks = (rest.text.rfind(space, 0, end + 1) for space in "\n ")
                end = next((at for at in breaks if at > end // 4), rest.text.rfind(" ", 0, end + 1) + 1 or end)
            if (message := rest._part(0, end)._without_blank_edges()).text.strip():
                messages.append(message)
            start += end
        return messages

    def _longest_fit(self, most_units: int, most_spans: int) -> int:
        longest = self._part(0, self.spans[most_spans].start) if len(self.spans) > most_spans else self

        def is_too_long(end: int) -> bool:
            return utf16_length(longest._part(0, end).spelled_out()) > most_units

        ends = range(1, len(longest.text) + 1)
        return max(bisect_right(ends, False, key=is_too_long) if is_too_long(len(ends)) else len(ends), 1)

    def _without_blank_edges(self) -> "Formatted":
        return self._part(len(self.text) - len(self.text.lstrip("\n")), len(self.text.rstrip()))

    def _part(self, start: int, end: int) -> "Formatted":
        spans = [
            Span(span.style, max(span.start, start) - start, min(span.end, end) - start, span.detail)
            for span in self.spans
            if span.start < end and start < span.end and start < end
        ]
        return Formatted(self.text[start:end], spans)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
