"""The two ways to show the chat: a script for a site's own pages, and a page that holds nothing else."""

import gzip
from functools import lru_cache
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

from fastapi import Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from midrun.intake.channels.website.channel import WebsiteChannel
from midrun.intake.composer.bundle import bundle
from midrun.intake.composer.words import words_in

TEXT_CHARS = 8000

Theme = Literal["light", "dark"]

_STATIC = Path(__file__).parent / "static"
_SOURCES = [_STATIC / name for name in ("thread.js", "conversation.js", "widget.js", "widget.css")]
_PAGE = Markup("""<!doctype html>
<html lang="{language}">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1, interactive-widget=resizes-content">
<meta name="color-scheme" content="{theme}">
<meta name="robots" content="noindex">
<link rel="icon" href="data:,">
<title>{name}</title>
<body><script src="widget.js?{query}" data-page></script></body>
""")
_SCRIPT_HEADERS = {
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Cache-Control": "max-age=60",
    "Vary": "Accept-Language, Accept-Encoding",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src blob: data:; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self' {origins}"
)


def script(channel: WebsiteChannel, language: str, theme: Theme | None, *, compressed: bool) -> Response:
    settings = channel.settings
    source = bundle(
        _SOURCES,
        language,
        settings.model_dump(include={"name", "greeting"}, exclude_none=True),
        origins=settings.origins,
        color=settings.color,
        agent=channel.agent,
        theme=theme or "light dark",
        megabytes=settings.max_upload_mb,
        characters=TEXT_CHARS,
    )
    headers = _SCRIPT_HEADERS | ({"Content-Encoding": "gzip"} if compressed else {})
    return Response(_gzipped(source) if compressed else source, headers=headers, media_type="text/javascript")


def page(channel: WebsiteChannel, language: str, theme: Theme | None) -> Response:
    query = urlencode({"agent": channel.agent, "lang": language} | ({"theme": theme} if theme else {}))
    name = channel.settings.name or words_in(language)["name"]
    html = _PAGE.format(language=language, theme=theme or "light dark", name=name, query=query)
    policy = _POLICY.format(origins=" ".join(channel.settings.origins))
    return HTMLResponse(
        html, headers={"Content-Security-Policy": policy, "Cross-Origin-Resource-Policy": "cross-origin"}
    )


@lru_cache(maxsize=64)
def _gzipped(source: str) -> bytes:
    return gzip.compress(source.encode())
