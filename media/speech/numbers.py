"""Spoken numbers as digits, in English and Russian. Order numbers are what a wrong word costs most."""

import re
from functools import lru_cache
from itertools import groupby

import number_parser
from text_to_num import alpha2digit

# "Order ten fifty seven" is 1057, but "at ten thirty" is not 1030.
_CUE = re.compile(
    r"(?:\b(?:order|number|code|invoice|ticket|tracking|account|reference|booking|id|pin)\b"
    r"|\b(?:заказ|номер|код|сч[её]т|заявк|трек|артикул))\w*(?:\W+\w+)?\W*$",
    re.IGNORECASE,
)
_NOT_A_NAME = re.compile(r"\b(?:at|by|from|until|for|of|в|до|с|к|на|за|из)\W*$", re.IGNORECASE)
_GROUPS = re.compile(r"(?<![\w.:/])\d+(?:(?:[ -]|(?<=(?<!\d)\d), (?=\d\b))\d+)+(?![\w:/]|\.\d)")
_OH = re.compile(r"(?<=\w)(?P<gap>[ -])oh?(?=[ -]\w)", re.IGNORECASE)
_LONG_RUN = re.compile(r"(\d)\1{4}")


def with_digits(text: str, language: str | None) -> str:
    if language == "en":
        text = alpha2digit(_OH.sub(_zero_between_numbers, text), "en")
    elif language == "ru":
        text = re.sub(r"[а-яё]+(?: [а-яё]+)*", _russian_digits, text, flags=re.IGNORECASE)
    else:
        return text
    return _GROUPS.sub(_joined, text)


@lru_cache(maxsize=10_000)
def is_number(word: str, language: str | None) -> bool:
    word = word.strip(".,!?:;").lower()
    if language in ("en", "ru") and word.isalpha():
        return number_parser.parse_number(word, language) is not None
    return any(map(str.isdigit, word))


def has_long_run(text: str) -> bool:
    """No engine counts five zeros in a row dependably, however sure it is."""
    # A round million is said in a word.
    return any(_LONG_RUN.search(number.rstrip("0")) for number in re.findall(r"\d+", text))


def _zero_between_numbers(match: re.Match[str]) -> str:
    before, after = (
        re.split("[ -]", match.string[: match.start()])[-1],
        re.split("[ -]", match.string[match.end() + 1 :])[0],
    )
    is_digit = is_number(before, "en") and (is_number(after, "en") or after.lower() in ("o", "oh"))
    return f"{match['gap']}zero" if is_digit else match[0]


def _russian_digits(phrase: re.Match[str]) -> str:
    """Only runs of number words go to the library, which would also turn "один момент" into "1 момент"."""
    words = []
    for are_numbers, group in groupby(phrase[0].split(), lambda word: is_number(word, "ru")):
        spoken = " ".join(group)
        digits = number_parser.parse(spoken.lower(), "ru") if are_numbers else spoken
        is_plain_word = " " not in spoken and (
            digits in ("1", "2") or spoken.lower().startswith(("тысяч", "милли", "семью"))
        )
        words.append(spoken if is_plain_word else digits)
    return " ".join(words)


def _joined(groups: re.Match[str]) -> str:
    parts, before = re.findall(r"\d+", groups[0]), groups.string[: groups.start()]
    is_spelled_out = len(parts) >= 3 and all(len(part) == 1 for part in parts) and "," not in groups[0]
    is_named = (
        _CUE.search(before[-60:]) and not _NOT_A_NAME.search(before[-10:]) and all(len(part) <= 3 for part in parts)
    )
    return "".join(parts) if is_spelled_out or is_named else groups[0]
