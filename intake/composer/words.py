"""The labels of the chat, by language. In one of them, each `#` stands for a number."""

import json
import re
from functools import cache
from pathlib import Path


@cache
def _by_language() -> dict[str, dict[str, str]]:
    return dict(json.loads((Path(__file__).parent / "static/words.json").read_bytes()))


def language_among(wanted: str) -> str:
    """The first that there are labels for. Browsers list theirs in order of preference."""
    codes = re.findall(r"(?:^|,)\s*([a-z]+)", wanted.lower())
    return next((code for code in codes if code in _by_language()), "en")


def words_in(language: str) -> dict[str, str]:
    return _by_language()[language]
