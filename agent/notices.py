"""What midrun itself says to a sender, in the sender's language."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from midrun.memory.values import Message
from midrun.memory.words import is_cyrillic

DEFAULTS: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


class Notices:
    def __init__(self, reworded: Mapping[str, Mapping[str, str]] | None = None) -> None:
        reworded = reworded or {}
        self._texts = {code: {**DEFAULTS.get(code, {}), **reworded.get(code, {})} for code in {*DEFAULTS, *reworded}}

    @property
    def languages(self) -> list[str]:
        return sorted(self._texts)

    def get(self, name: str, language: str | None, **values: object) -> str:
        code = (language or "en").lower().replace("_", "-").partition("-")[0]
        text = self._texts.get(code, {}).get(name) or self._texts["en"][name]
        return text.format(**values)

    def in_every_language(self, name: str, **values: object) -> set[str]:
        return {self.get(name, code, **values) for code in self._texts}


def language_of(message: Message | None) -> str | None:
    if message is None:
        return None
    return language_for(message.item.text, message.content.language or message.item.sender.language)


def language_for(text: str, stated: str | None) -> str | None:
    """Many who write in Russian keep their app in English."""
    return "ru" if is_cyrillic(text) and (stated or "en").startswith("en") else stated
