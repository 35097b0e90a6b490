"""What turns texts into vectors that lie close together when the texts mean the same."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    name: str
    """Vectors can be compared, and are kept, under one name only."""
    unrelated: float | None
    """The cosine that a question commonly reaches with a passage that does not answer it, where that is measured."""

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """A row of length one for each of one or more texts. The first call may load the model. Raises Outage."""

    async def close(self) -> None: ...


def unit_rows(rows: ArrayLike) -> Vectors:
    matrix = np.asarray(rows, np.float32)
    return np.asarray(matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12), np.float32)
