"""Output for people at a terminal. Whatever a sender wrote is shown as text, and never obeyed as markup."""

import re
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from midrun.timeline import Event

DETAIL_CHARS = 200

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STYLES = {
    "message": "bold",
    "team": "magenta",
    "content": "cyan",
    "route": "dim",
    "tool": "yellow",
    "draft": "dim",
    "answer": "green",
    "notice": "green",
    "problem": "red",
}

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROLS.sub("", text), style)


def say(text: str, style: str = "") -> None:
    out.print(plain(text, style), soft_wrap=True)


def warn(text: str) -> None:
    err.print(plain(text, "red"), soft_wrap=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def event_table(timed: Iterable[tuple[str, Event]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", style="dim", no_wrap=True, min_width=7)
    table.add_column(width=16, no_wrap=True)
    table.add_column(overflow="fold")
    for when, event in timed:
        text = event.text
        if event.label == "read" or event.kind == "tool":
            text = text[:DETAIL_CHARS] + "…" * (len(text) > DETAIL_CHARS)
        style = _STYLES[event.kind]
        table.add_row(when, plain(event.label, style), plain(text, "" if event.kind == "message" else style))
    return table
