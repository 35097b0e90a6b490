"""Parakeet's languages, and which of them a text is in. Parakeet itself names none."""

import re
from collections.abc import Collection, Iterable
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from midrun.media.speech.interface import PARAKEET_LANGUAGES

PRIOR_WEIGHT = 10  # settles a close call between languages, and cannot overturn a clear one
# A word or two fits many languages. These have the most speakers.
_COMMON = {"en": 4, "ru": 3, "es": 2, "de": 2, "fr": 2, "pt": 2}
_ALPHABETS = {"[а-яіїєё]": {"bg", "ru", "uk"}, "[α-ω]": {"el"}}


def codes_of(tags: Iterable[str]) -> list[str]:
    """Apps say "pt-BR"."""
    return [code for tag in tags if re.fullmatch("[a-z]{2,3}", code := re.split("[-_]", tag.lower())[0])]


def fitting_languages(text: str) -> frozenset[str]:
    """Those that are written in the alphabet of most of the text."""
    letters = sum(map(str.isalpha, text))
    for alphabet, codes in _ALPHABETS.items():
        if 2 * len(re.findall(alphabet, text.lower())) > letters:
            return frozenset(codes)
    return PARAKEET_LANGUAGES.difference(*_ALPHABETS.values()) if letters else PARAKEET_LANGUAGES


def language_of(text: str, likely: Collection[str]) -> str:
    fitting = fitting_languages(text)
    chances = {code: chance for code, chance in identifier().rank(text) if code in fitting}
    return str(
        max(chances, key=lambda code: chances[code] * (PRIOR_WEIGHT if code in likely else _COMMON.get(code, 1)))
    )


@cache
def identifier() -> LanguageIdentifier:
    loaded = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    loaded.set_languages(sorted(PARAKEET_LANGUAGES))
    return loaded
