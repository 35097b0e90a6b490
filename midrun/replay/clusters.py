"""Groups vectors of meaning, in time that grows with their number and no faster."""

import zlib

import numpy as np

from midrun.agent.knowledge.embedder import Vectors, unit_rows
from midrun.memory.words import stems

ALIKE = 0.35
"""Two groups are one if their mean cosine lies this far on the way from that of unrelated texts to 1."""
WORD_SLOTS = 1024
MERGED_AT_MOST = 1500
"""The groups are found among this many vectors, spread evenly over all. The others join the nearest."""


def clusters(vectors: Vectors, unrelated: Vectors) -> list[list[int]]:
    """Each group's places, from its middle outwards. The `unrelated` ones show this model's scale of cosines."""
    floor = float((unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean())
    alike = floor + ALIKE * (1 - floor)
    chosen = np.linspace(0, len(vectors) - 1, min(len(vectors), MERGED_AT_MOST)).astype(int)
    groups = [chosen[group].tolist() for group in _merged(vectors[chosen], alike)]
    means = np.stack([vectors[group].mean(axis=0) for group in groups])
    for at in np.setdiff1d(np.arange(len(vectors)), chosen).tolist():
        nearest = int((likeness := means @ vectors[at]).argmax())
        if likeness[nearest] >= alike:
            groups[nearest].append(at)
        else:
            groups.append([at])
    return [
        [group[at] for at in np.argsort(-(vectors[group] @ vectors[group].mean(axis=0)), kind="stable")]
        for group in groups
    ]


def word_vectors(texts: list[str]) -> Vectors:
    """For want of an embedding model. A rare word counts for more."""
    counts = np.zeros((len(texts), WORD_SLOTS), np.float32)
    for row, text in zip(counts, texts, strict=True):
        row[[zlib.crc32(stem.encode()) % WORD_SLOTS for stem in stems(text)]] = 1
    return unit_rows(counts * np.log1p(len(texts) / counts.sum(axis=0).clip(1)))


def _merged(vectors: Vectors, alike: float) -> list[list[int]]:
    """By average linkage: the two groups that are most alike become one, until none are alike."""
    groups = {at: [at] for at in range(len(vectors))}
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)
    while True:
        kept, gone = divmod(int(likeness.argmax()), len(vectors))
        if not likeness[kept, gone] >= alike:
            return list(groups.values())
        share = len(groups[kept]) / (len(groups[kept]) + len(groups[gone]))
        likeness[kept] = likeness[:, kept] = share * likeness[kept] + (1 - share) * likeness[gone]
        likeness[gone] = likeness[:, gone] = -np.inf
        groups[kept] += groups.pop(gone)
