"""Text as search terms, in every language that has a Snowball stemmer.

A word is indexed by its English or Russian stem, and by its stems in the other languages that its text may be in.
A query is too short to tell its language, so it asks for its words' stems in all of them. The other languages' stems
are spelled apart, so that what Hungarian makes of "card" does not find an English "car".
"""

import re
import unicodedata
import zlib
from functools import lru_cache

from Stemmer import Stemmer

from midrun.memory.languages import LANGUAGES, likely_languages, written_like

MAX_QUERY_WORDS = 32

# Scripts written without spaces are indexed character by character.
_UNSPACED = "\u0e01-\u0e2e\u3041-\u30fa\u4e00-\u9fff"
# Accents, and the vowel signs of Hebrew, Arabic and the scripts of India, which `\w` does not take for letters.
_MARKS = "".join(chr(code) for code in range(0x300, 0xE00) if unicodedata.category(chr(code)).startswith("M"))
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTER}(?:{_LETTER}|[{_MARKS}]){{0,63}}")
_MARK = re.compile(f"[{_MARKS}]")
_ACCENT = re.compile("[\u0300-\u036f]")
_CYRILLIC = re.compile("[а-яё]", re.IGNORECASE)
_FLEETING_VOWEL = re.compile("(?<=..[бвгджзклмнпрстфхцчшщ])[оеь]?([кцнлг])$")


def is_cyrillic(text: str) -> bool:
    return bool(_CYRILLIC.search(text))


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def stems(text: str) -> list[str]:
    """The English or Russian stems alone, with words cut at their marks. Older stores hold only these."""
    return [_main_stem(piece) for word in words_of(text) for piece in _MARK.split(word) if piece]


def index_terms(text: str) -> list[str]:
    """What to store for a text. Each term is letters and digits only."""
    words = words_of(text)
    languages = likely_languages(words)
    return list(dict.fromkeys(term for word in words for term in terms_of(word, languages)))


def query_terms(query: str) -> list[list[str]]:
    """A text has every word of the query if it has a term from each of these lists."""
    groups = [[stem, *sought_terms(word)] for word in words_of(query) for stem in stems(word)]
    return [list(dict.fromkeys(group)) for group in groups[:MAX_QUERY_WORDS]]


def matching_spans(text: str, query: str) -> list[tuple[int, int]]:
    """Where the text has words that the query finds."""
    wanted = {term for word in words_of(query)[:MAX_QUERY_WORDS] for term in sought_terms(word)}
    languages = likely_languages(words_of(text))
    return [
        found.span()
        for found in _WORD.finditer(text)
        if any(wanted.intersection(terms_of(word, languages)) for word in words_of(found[0]))
    ]


def sought_terms(word: str) -> tuple[str, ...]:
    """Those by which a query's word may have been indexed."""
    terms = terms_of(word, LANGUAGES)
    # The Russian stemmer leaves in a vowel that comes and goes: «посылка» gives «посылк», and «посылок» «посылок».
    variants = [_FLEETING_VOWEL.sub(rf"{vowel}\1", terms[0]) for vowel in ("", "о", "е", "ь")]
    return tuple(dict.fromkeys([*terms, *variants]))


@lru_cache(maxsize=50_000)
def terms_of(word: str, languages: frozenset[str]) -> tuple[str, ...]:
    """Those by which one of `words_of` is indexed, in a text that may be in these languages."""
    word = _ACCENT.sub("", word)  # Those that remain mark stress, or are the dot of a Turkish capital İ.
    others = sorted((languages & written_like(word)) - {"english", "russian"})
    # A stemmer must not be shared between threads, and making one is cheap.
    terms = [_spelled_apart(Stemmer(language, 0).stemWord(word) or word) for language in others]
    return tuple(dict.fromkeys([_spelled_apart(word) if _MARK.search(word) else _main_stem(word), *terms]))


def _spelled_apart(stem: str) -> str:
    """As a checksum, since SQLite's index would cut a stem at each mark."""
    return f"x{zlib.crc32(stem.encode()):08x}"


@lru_cache(maxsize=20_000)
def _main_stem(word: str) -> str:
    if not is_cyrillic(word):
        return str(Stemmer("english", 0).stemWord(word))
    # One pass leaves a verb apart from its noun: «заказать» gives «заказа», and «заказы» «заказ».
    russian = Stemmer("russian", 0)
    return str(russian.stemWord(russian.stemWord(word.replace("ё", "е"))))
