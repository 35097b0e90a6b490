"""Merges what a question's words find with what its meaning finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from midrun.agent.knowledge.meanings import Meaning
from midrun.memory.passages import Passage, PassageIndex

WORDS_WEIGHT = 4
"""A perfect match of the words is worth this many standard deviations of closeness in meaning."""


@dataclass(frozen=True)
class Match:
    passage: Passage
    lead: float | None = None
    """By how much it is closer in meaning than every other passage, and than a passage on another subject would be.

    None where the meaning is not known, or the model's scale is not.
    """


def rank(index: PassageIndex, words: Sequence[str], meaning: Meaning | None, limit: int) -> list[Match]:
    if meaning is None:
        scores = index.scores(words)
        return [Match(index.passages[row]) for row in np.argsort(-scores, kind="stable")[:limit] if scores[row]]
    index, known = meaning.among.index, meaning.among.known.copy()
    # A matrix product would wake BLAS's threads, which costs more than it saves.
    by_words, cosines = index.scores(words), np.vecdot(meaning.among.vectors, meaning.vector)
    # Each model has its own range of cosines, and this takes that out.
    standing = (cosines - cosines[known].mean()) / max(cosines[known].std(), 1e-3)
    # Until a new passage has its vector, its words speak for its meaning.
    standing[~known] = standing[known].max() * (2 * by_words[~known] / (by_words.max() or 1) - 1)
    matches = []
    for row in np.argsort(-(standing + WORDS_WEIGHT * by_words), kind="stable")[:limit]:
        lead = None
        if known[row] and meaning.unrelated is not None:
            lead = float(cosines[row] - np.delete(cosines, row).max(initial=meaning.unrelated))
        matches.append(Match(index.passages[row], lead))
    return matches
