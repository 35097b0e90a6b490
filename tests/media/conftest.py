from itertools import count
from pathlib import Path

import pytest

from midrun.media import tesseract


@pytest.fixture
def stored(tmp_path):
    """Store bytes under a name that says nothing about them."""
    numbers = count()

    def store(data: bytes) -> Path:
        path = tmp_path / str(next(numbers))
        path.write_bytes(data)
        return path

    return store


@pytest.fixture
def without_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    tesseract.languages.cache_clear()
    yield
    tesseract.languages.cache_clear()
