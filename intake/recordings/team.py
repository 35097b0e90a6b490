"""Who speaks for the team: the names that the user gave, however an export spells them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_PHONE_NUMBER = re.compile(r"\+?[\d ()\-\u2010\u2011]{6,}")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """Equal for spellings that differ in case, spacing, invisible marks or a phone number's punctuation."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    words = " ".join(visible.lstrip("~ ").casefold().split())  # WhatsApp puts "~" before a stranger's name
    return re.sub(r"\D", "", words) if _PHONE_NUMBER.fullmatch(words) else words


class Team:
    def __init__(self, names: Iterable[str]) -> None:
        self._given = {plain_name(name): name for name in names}
        self._met: set[str] = set()

    def includes(self, sender: str | None) -> bool:
        if not self._given or not sender or (name := plain_name(sender)) not in self._given:
            return False
        self._met.add(name)
        return True

    def never_met(self) -> list[str]:
        return [given for name, given in self._given.items() if name not in self._met]
