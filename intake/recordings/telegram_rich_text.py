"""The words of a Telegram rich message, live or in an export. New kinds of block keep to the same few keys."""

from collections.abc import Iterator
from typing import Any

_WORDS = ("text", "expression", "alternative_text")
_LINES = ("title", "summary", "blocks", "items", "caption", "credit")


def rich_text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(rich_text, value))
    if not isinstance(value, dict):
        return value if isinstance(value, str) else ""
    words = "".join(rich_text(value.get(key)) for key in _WORDS)
    if (url := value.get("url") or value.get("href")) and url != words:
        words += f" [Link: {url}]"
    if isinstance(place := value.get("location"), dict):
        words += f"[A location: {place.get('latitude')}, {place.get('longitude')}]"
    if value.get("type") in ("photo", "video", "animation", "audio", "voice_note"):
        words += f"[{value['type'].replace('_', ' ').capitalize()}, which is not shown]"
    lines = [words, *(rich_text(each) for key in _LINES for each in _several(key, value.get(key)))]
    lines += [" | ".join(map(rich_text, row)) for row in value.get("cells") or []]
    checkbox = ("[x]" if value.get("is_checked") else "[ ]") if value.get("has_checkbox") else ""
    return " ".join(filter(None, [rich_text(value.get("label")), checkbox, "\n".join(filter(None, lines))]))


def checklist_text(checklist: dict[str, Any]) -> str:
    tasks = [rich_text(task) + " (done)" * bool(task.get("completion_date")) for task in checklist.get("tasks") or []]
    return f"{rich_text(checklist.get('title'))} ({' / '.join(tasks)})".lstrip()


def nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Every block and stretch of it."""
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(each)


def _several(key: str, value: Any) -> list[Any]:
    return value if key in ("blocks", "items") and isinstance(value, list) else [value]
