"""What an answer has copied from the customer, by which their words could reach the judge."""

import re

PHRASE_WORDS = 3
ECHO_WORDS = 8
"""A shorter copy is often a fair answer: "Yes, you can pay by card"."""

_WORD = re.compile(r"([\u0e00-\u0e7f\u3040-\u9fff]|\w+)")  # Scripts without spaces count by the character.


def without_copies(answer: str, asked: str, team: str) -> str:
    """The answer without the phrases that it has from the customer, unless the team used them too."""
    phrases = {phrase for size in (2, PHRASE_WORDS) for phrase in _phrases(team, size)}
    copied = {
        phrase
        for line in asked.splitlines()
        for phrase in _phrases(line, PHRASE_WORDS) or _phrases(line, 2)
        if phrase not in phrases
    }
    pieces = _WORD.split(answer)  # Every second one is a word.
    for size in (2, PHRASE_WORDS):
        for at, phrase in enumerate(_phrases(answer, size)):
            if phrase in copied:
                pieces[2 * at + 1 : 2 * (at + size)] = [""] * (2 * size - 1)
    return " ".join("".join(pieces).split())


def is_echo(answer: str, own: str, team: str) -> bool:
    """Whether it is a long copy, and the little that is its `own` has no word in common with the team's reply."""
    kept = _phrases(own, 1)
    copied = len(_phrases(answer, 1)) - len(kept)
    return copied >= max(ECHO_WORDS, 2 * len(kept)) and set(kept).isdisjoint(_phrases(team, 1))


def _phrases(text: str, size: int) -> list[tuple[str, ...]]:
    words = [word.casefold() for word in _WORD.findall(text)]
    return [tuple(words[at : at + size]) for at in range(len(words) - size + 1)]
