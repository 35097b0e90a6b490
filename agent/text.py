"""Sizing and cutting text for a model."""


def tokens_in(text: str) -> int:
    """An estimate that errs high for prose in any script."""
    return len(text.encode()) // 3 + 4


def cut(text: str, limit: int) -> str:
    """At most `limit` characters, with any cut marked. Half a surrogate pair, which cannot be stored, becomes `?`."""
    kept = text[:limit].encode(errors="replace").decode()
    return kept if len(text) <= limit else f"{kept}\n[Cut here: {len(text) - limit} more characters are left out.]"
