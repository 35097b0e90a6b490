from itertools import count
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path):
    """Store bytes under a name that says nothing about them."""
    numbers = count()

    def store(data: bytes) -> Path:
        path = tmp_path / str(next(numbers))
        path.write_bytes(data)
        return path

    return store
