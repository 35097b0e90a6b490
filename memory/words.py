"""Text as search terms: English and Russian words are reduced to their stems."""

import re
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer

# Scripts written without spaces are indexed character by character.
_UNSPACED = "\u0e01-\u0e2e\u3041-\u30fa\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,64}}")
_CYRILLIC = re.compile("[а-яё]", re.IGNORECASE)


def is_cyrillic(text: str) -> bool:
    return bool(_CYRILLIC.search(text))


def stems(text: str) -> list[str]:
    return [_stem(word) for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold())]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    # A stemmer must not be shared between threads, and making one is cheap.
    if not is_cyrillic(word):
        return str(Stemmer("english", 0).stemWord(word))
    # One pass leaves a verb apart from its noun: «заказать» gives «заказа», and «заказы» «заказ».
    russian = Stemmer("russian", 0)
    return str(russian.stemWord(russian.stemWord(word.replace("ё", "е"))))
