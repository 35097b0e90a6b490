"""Tokens as words, with how sure the model was of each, and the team's names spelled their way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from string import punctuation

from midrun.media.speech.parakeet.network import Token

SURE_OF_WORD = -0.1
ALIKE, NEARLY_THE_SAME = 0.7, 0.88
"""How much of a name the words must share to be taken for it: if the model was unsure of them, and if it was sure."""


@dataclass(frozen=True)
class Word:
    text: str
    log_probability: float
    """Of its least likely token, punctuation aside."""


def words_of(tokens: Iterable[Token]) -> list[Word]:
    words: list[Word] = []
    for token in tokens:
        log_probability = token.log_probability if any(map(str.isalnum, token.text)) else 0
        before = words.pop() if words and not token.text.startswith(" ") else Word("", 0)
        words.append(Word(before.text + token.text.strip(), min(before.log_probability, log_probability)))
    return [word for word in words if word.text]


def respelled(words: list[Word], names: Sequence[str]) -> list[Word]:
    """Parakeet takes no prompt, so a name is put in afterwards, where the words come close to it."""
    for name in names:
        wanted, at = _letters(name), 0
        while at < len(words):
            stretches = [words[at : at + count] for count in range(1, len(name.split()) + 2)]
            likeness, stretch = max(((_likeness(each, wanted), each) for each in stretches), key=lambda pair: pair[0])
            is_sure = all(word.log_probability > SURE_OF_WORD for word in stretch)
            is_better_later = _likeness(stretch[1:], wanted) >= likeness
            if likeness >= (NEARLY_THE_SAME if is_sure else ALIKE) and not is_better_later:
                ending = stretch[-1].text[len(stretch[-1].text.rstrip(punctuation)) :]
                least = min(word.log_probability for word in stretch)
                words = [*words[:at], Word(name + ending, least), *words[at + len(stretch) :]]
            at += 1
    return words


def _likeness(stretch: list[Word], wanted: str) -> float:
    heard = _letters("".join(word.text for word in stretch))
    if _digits(heard) != _digits(wanted):  # An X3 is no misspelled X2.
        return 0
    # A name with an ending, as in "Milton's", is spelled right already.
    return 0 if heard.startswith(wanted) and heard != wanted else SequenceMatcher(None, heard, wanted).ratio()


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))
