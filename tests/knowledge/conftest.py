from contextlib import AsyncExitStack

import pytest
import tomlkit

from midrun.config import parse_settings
from midrun.wiring.knowledge import KnowledgeBuilder
from tests.fakes.embeddings import FakeEmbeddings

PAGES = {
    "returns.md": "# Returns\n\nUnused goods can be returned within 30 days.",
    "delivery.md": "# Delivery\n\nDelivery costs $5.",
    "broken.md": "# Broken items\n\nSend us a photo, quoting form XK4471.",
}


@pytest.fixture
async def service():
    async with FakeEmbeddings() as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "knowledge").mkdir()
    for name, text in PAGES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def settings_with(tmp_path, monkeypatch):
    monkeypatch.delenv("MIDRUN_EMBEDDINGS__MODEL")

    def parse(embeddings=None, knowledge="knowledge", **top):
        embeddings = {"model": "none"} if embeddings is None else embeddings
        tables = top | {"embeddings": embeddings, "agents": {"default": {"knowledge": str(knowledge)}}}
        return parse_settings(tomlkit.dumps(tables), tmp_path / "midrun.toml")

    return parse


@pytest.fixture
async def start(settings_with):
    """Opens the knowledge as a new process would."""
    async with AsyncExitStack() as stack:

        def start(embeddings=None, knowledge="knowledge", **options):
            return KnowledgeBuilder(settings_with(embeddings, knowledge), stack, **options).build("default")

        yield start
