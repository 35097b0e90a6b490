"""Search over a folder of documents, which may change while midrun runs."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import wrap
from typing import Any

from midrun.agent.tools.base import Scope, Tool, one_text_argument, text_argument
from midrun.memory.passages import Passage, PassageIndex
from midrun.memory.words import stems

SUFFIXES = {".md", ".markdown", ".txt", ".pdf", ".docx"}
PASSAGE_CHARS = 1200

_COMMON = frozenset(
    stems(
        """a about am an and any are as at be been but by can could did do does for from get had has have hello hey hi
        how i if in is it its just know like m many me much my need no not of ok on or our please s should so t tell
        thank that the their them there they this to us want was we were what when where which who why will with
        would yes you your
        а без бы был быть в вам вас ваш во вот все вы где да для до добрый день его ее если есть же за здравствуйте
        и из или их к как какой когда кто ли меня мне мной могу может можно мой моя мы на надо нам не нет но нужно о об
        он она они от по подскажите пожалуйста при привет про с скажите сколько со спасибо так то у уже хочу чем что
        чтобы это я"""
    )
)

log = logging.getLogger("midrun.knowledge")


def key_terms(text: str) -> list[str]:
    return [term for term in dict.fromkeys(stems(text[:2000])) if term not in _COMMON][:64]


class Knowledge:
    def __init__(self, folder: Path, read: Callable[[Path], str]) -> None:
        """`read` gives a file's text, and raises ValueError with the cause if it cannot."""
        self._folder = folder
        self._read = read
        self._index = PassageIndex()
        self._indexed: dict[Path, tuple[int, int]] = {}
        self._next_scan = 0.0
        self._lock = threading.Lock()
        self.unreadable: dict[Path, str] = {}

    async def search(self, query: str, limit: int = 4) -> list[Passage]:
        return await asyncio.to_thread(self._search, key_terms(query), limit)

    def as_tool(self) -> Tool:
        async def run(arguments: dict[str, Any], _: Scope) -> str:
            found = await self.search(text_argument(arguments, "query"))
            passages = [f"[{each.source}] {each.heading}\n{each.text}" for each in found]
            return "\n\n".join(passages) or "Nothing found. Try other words, or the language of the documents."

        description = "Search the team's documents: policies, products, instructions."
        return Tool(one_text_argument("search_knowledge", description, "query", "Key words."), run, read_only=True)

    def _search(self, terms: list[str], limit: int) -> list[Passage]:
        with self._lock:
            if time.monotonic() >= self._next_scan:
                self._follow_changes()
            return self._index.search(terms, limit)

    def _follow_changes(self) -> None:
        started = time.monotonic()
        present = {
            path: (stat.st_mtime_ns, stat.st_size)
            for path in sorted(self._folder.rglob("*"))
            if _is_document(path.relative_to(self._folder)) and path.is_file() and (stat := path.stat())
        }
        # Looking for changes takes at most a tenth of the time, however large the folder.
        self._next_scan = started + 10 * (time.monotonic() - started)
        for path in sorted({*present, *self._indexed}):
            if present.get(path) != self._indexed.get(path):
                self.unreadable.pop(path, None)
                source = path.relative_to(self._folder).as_posix()
                self._index.replace(source, _passages(source, self._text(path) if path in present else ""))
        self._indexed = present

    def _text(self, path: Path) -> str:
        try:
            return self._read(path)
        except ValueError as error:
            self.unreadable[path] = str(error)
            log.warning("knowledge file %s is left out: %s", path, error)
            return ""


def _is_document(path: Path) -> bool:
    """Hidden files and folders are not, nor is the lock file that Word keeps beside an open document."""
    return path.suffix.lower() in SUFFIXES and not any(part.startswith((".", "~$")) for part in path.parts)


def _passages(source: str, text: str) -> Iterator[Passage]:
    """A section is one passage or, where it is long, several of whole paragraphs."""
    preface, *sections = re.split(r"^#{1,6}[ \t]+(.+)$", text, flags=re.MULTILINE)
    for heading, body in [(Path(source).stem, preface), *zip(sections[::2], sections[1::2], strict=True)]:
        passage = ""
        for paragraph in filter(None, map(str.strip, re.split(r"\n\s*\n", body))):
            for piece in wrap(paragraph, PASSAGE_CHARS) if len(paragraph) > PASSAGE_CHARS else [paragraph]:
                if passage and len(passage) + len(piece) > PASSAGE_CHARS:
                    yield Passage(source, heading.strip(), passage)
                    passage = ""
                passage = f"{passage}\n\n{piece}".strip()
        if passage:
            yield Passage(source, heading.strip(), passage)
