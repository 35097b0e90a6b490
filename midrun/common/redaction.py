import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

SHORTEST_SECRET = 6

SECRET_NAME = re.compile("key|token|secret|pass|pwd|auth|credential|cookie|sig", re.IGNORECASE)


def redacted(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "[secret]").replace(quote(secret, safe=""), "[secret]")
    return text


def without_secret_keys(value: Any) -> Any:
    """JSON, less the entries whose names suggest a secret, or begin with an underscore."""
    if isinstance(value, dict):
        shown = [name for name in value if not (name.startswith("_") or SECRET_NAME.search(name))]
        return {name: without_secret_keys(value[name]) for name in shown}
    return [without_secret_keys(each) for each in value] if isinstance(value, list) else value
