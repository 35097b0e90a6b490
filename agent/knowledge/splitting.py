"""Cuts a document into passages."""

import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap

from midrun.memory.passages import Passage

PASSAGE_CHARS = 1200
HEADING_CHARS = 200


def passages_of(source: str, text: str) -> Iterator[Passage]:
    """A section is one passage or, where it is long, several of whole paragraphs."""
    text = text.replace("\xa0", " ").replace("\0", "")
    preface, *sections = re.split(rf"^(#{{1,6}})[ \t]+(.{{1,{HEADING_CHARS}}})$", text, flags=re.MULTILINE)
    for part in _parts(preface):
        yield Passage(source, Path(source).stem, part)
    open_headings: dict[str, str] = {}
    for level, heading, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        open_headings = {above: each for above, each in open_headings.items() if above < level}
        for part in _parts(body):
            yield Passage(source, heading.strip(), part, tuple(open_headings.values()))
        open_headings[level] = heading.strip()


def _parts(body: str) -> Iterator[str]:
    part = ""
    for paragraph in filter(None, map(str.strip, re.split(r"\n\s*\n", body))):
        for number, piece in enumerate(_pieces(paragraph)):
            if part and len(part) + len(piece) > PASSAGE_CHARS:
                yield part
                part = ""
            part += ("\n" if number else "\n\n") * bool(part) + piece
    if part:
        yield part


def _pieces(paragraph: str) -> list[str]:
    """A long paragraph is cut between its lines, which keeps the rows of a table whole. A long line is cut evenly."""
    if len(paragraph) <= PASSAGE_CHARS:
        return [paragraph]
    return [piece for line in paragraph.split("\n") for piece in _cut(line)]


def _cut(line: str) -> list[str]:
    if len(line) <= PASSAGE_CHARS:
        return [line]
    count = len(line) // PASSAGE_CHARS + 1
    return wrap(line, min(len(line) // count + 50, PASSAGE_CHARS))
