"""A full-text index of knowledge passages, held in memory. It never changes, so any thread may search it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from midrun.memory.languages import likely_languages
from midrun.memory.words import sought_terms, terms_of, words_of

HEADING_WEIGHT = 3
# BM25's usual constants: how soon a repeated word stops counting, and how much a passage's length counts against it.
_SATURATION, _LENGTH_SHARE = 1.2, 0.75
_POSTING = np.dtype([("term", np.int64), ("passage", np.int32), ("count", np.float32)])


@dataclass(frozen=True)
class Passage:
    source: str
    heading: str
    text: str
    parents: tuple[str, ...] = ()
    """The headings above its own, such as the product whose "Warranty" it is."""

    @property
    def title(self) -> str:
        return " > ".join([*self.parents, self.heading])

    @property
    def content(self) -> str:
        return f"{self.title}\n{self.text}"

    @property
    def cited(self) -> str:
        """As a model is given it."""
        return f"[{self.source}] {self.content}"


class IndexedFile:
    """One file's part of an index, so that a change to another file does not stem it again."""

    def __init__(self, passages: Iterable[Passage]) -> None:
        self.passages = list(passages)
        self.hashes = [hashlib.sha256(each.content.encode(errors="replace")).digest() for each in self.passages]
        self.lengths = []
        postings = [np.empty(0, _POSTING)]
        for number, passage in enumerate(self.passages):
            words = words_of(passage.content) + words_of(passage.heading) * (HEADING_WEIGHT - 1)
            languages = likely_languages(words)
            counts = Counter(chain.from_iterable(map(terms_of, words, repeat(languages))))
            postings.append(np.array([(hash(term), number, count) for term, count in counts.items()], _POSTING))
            self.lengths.append(len(words))
        self.postings = np.concatenate(postings)


class PassageIndex:
    def __init__(self, files: Sequence[IndexedFile] = ()) -> None:
        self.passages = [passage for file in files for passage in file.passages]
        self.hashes = [each for file in files for each in file.hashes]
        postings = np.concatenate([np.empty(0, _POSTING), *(file.postings for file in files)])
        sizes = np.array([len(file.passages) for file in files], np.int32)
        postings["passage"] += np.repeat(sizes.cumsum() - sizes, [len(file.postings) for file in files])
        order = np.argsort(postings["term"])
        self._terms, self._numbers, counts = (postings[column][order] for column in ("term", "passage", "count"))
        lengths = np.array([length for file in files for length in file.lengths], np.float32)
        relative = lengths[self._numbers] * len(lengths) / max(lengths.sum(), 1)
        self._weights = counts / (counts + _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * relative))

    def scores(self, words: Iterable[str]) -> NDArray[np.float32]:
        """Each passage's BM25, as a share of the most that the words could score.

        A word that no passage has counts towards that most. So where a customer words things differently, a chance
        match of one word scores low, and does not outweigh the meaning.
        """
        total = len(self.passages)
        scores, most = np.zeros(total, np.float32), 0.0
        for word in words:
            weights = np.zeros(total, np.float32)
            for term in map(hash, sought_terms(word)):
                found = slice(self._terms.searchsorted(term), self._terms.searchsorted(term, "right"))
                weights[self._numbers[found]] = np.maximum(weights[self._numbers[found]], self._weights[found])
            rarity = float(np.log((total + 1) / (np.count_nonzero(weights) + 0.5)))
            scores += rarity * weights
            most += rarity
        return scores / np.float32(most or 1)
