"""Sizing and cutting text for a model."""

import re


def tokens_in(text: str) -> int:
    """An estimate that errs high for prose in any script."""
    return len(text.encode()) // 3 + 4


def cut(text: str, limit: int) -> str:
    """At most `limit` characters, with any cut marked. Half a surrogate pair, which cannot be stored, becomes `?`."""
    kept = text[:limit].encode(errors="replace").decode()
    return kept if len(text) <= limit else f"{kept}\n[Cut here: {len(text) - limit} more characters are left out.]"


def tool_name(name: str) -> str:
    """The name as providers accept it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
