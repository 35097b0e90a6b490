"""Jinja, set up so that whatever a sender or a model wrote stays text."""

import hashlib
import json
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from midrun.intake.channels import CHANNELS
from midrun.terminal import counted
from midrun.timeline import call_text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_HERE = Path(__file__).parent
STATIC = _HERE / "static"


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def static_text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def channel_title(name: str) -> str:
    return CHANNELS[name].title if name in CHANNELS else name.capitalize()


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def money(amount: float) -> str:
    """In whatever currency `model.price` is. A single run costs a fraction of a cent."""
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.4f}"


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


@cache
def _static_url(name: str) -> str:
    """It changes with the file, so that a browser may keep the file for good."""
    return f"/static/{name}?v={hashlib.sha256(static_text(name).encode()).hexdigest()[:12]}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["root"] = ""  # Where the console is mounted.
    environment.filters.update(
        call_text=call_text,
        channel_title=channel_title,
        counted=counted,
        duration=duration,
        fact=lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
        grouped="{:,}".format,
        iso_time=iso_time,
        markdown=lambda text: Markup(_markdown().render(text)),
        money=money,
        static_url=_static_url,
    )
    return environment


@cache
def _markdown() -> "MarkdownIt":
    """A model can be talked into writing anything, so there is no HTML, no image, and no link into the console."""
    from markdown_it import MarkdownIt  # Not at start-up, which needs no page.

    class WebLinksOnly(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://", "mailto:"))

    def numbered_as_written(renderer: Any, tokens: Any, at: int, *rest: Any) -> str:
        if number := tokens[at].info:  # A list may be one of order numbers.
            tokens[at].attrSet("value", number)
        return str(renderer.renderToken(tokens, at, *rest))

    markdown = WebLinksOnly("js-default", {"breaks": True}).disable(["image", "table", "reference"])
    markdown.add_render_rule("list_item_open", numbered_as_written)
    return markdown
