"""Opens the agents' knowledge folders, and the embedding model that they share."""

from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path

from midrun.agent.knowledge import local_embedder
from midrun.agent.knowledge.embedder import Embedder
from midrun.agent.knowledge.folder import Folder
from midrun.agent.knowledge.meanings import IN_A_COMMAND, WITH_CUSTOMERS, MeaningIndex
from midrun.agent.knowledge.search import Knowledge
from midrun.agent.knowledge.settings import NO_MODEL, EmbeddingSettings
from midrun.common.breaker import Breaker
from midrun.common.setting_types import revealed
from midrun.config import secrets_of
from midrun.errors import UserError
from midrun.intake.knowledge_files import KnowledgeFiles
from midrun.media.speech import Transcriber
from midrun.memory.knowledge_cache import KnowledgeCache
from midrun.settings import Settings


class KnowledgeBuilder:
    def __init__(
        self,
        settings: Settings,
        stack: AsyncExitStack,
        transcriber: Transcriber | None = None,
        breaker: Breaker | None = None,
        in_background: bool = False,
    ) -> None:
        """`in_background`: the folders are read and embedded from now on, and no search waits for that."""
        self._settings = settings
        self._stack = stack
        self._breaker = breaker or Breaker("embeddings")
        self._in_background = in_background
        self._cache = KnowledgeCache(settings.data_dir / "cache" / "knowledge.db")
        self._files = KnowledgeFiles(self._cache, transcriber, set(secrets_of(settings)))
        self._built: dict[Path, Knowledge] = {}

    def build(self, agent: str) -> Knowledge | None:
        """Agents with the same folder share its index."""
        if (folder := self.folder(agent)) is None:
            return None
        if folder.path not in self._built:
            patience = WITH_CUSTOMERS if self._in_background else IN_A_COMMAND
            meanings = MeaningIndex(self._embedder, self._cache, self._breaker, patience) if self._embedder else None
            knowledge = self._built[folder.path] = Knowledge(folder, meanings)
            self._stack.push_async_callback(knowledge.close)
            if self._in_background:
                knowledge.watch()
        return self._built[folder.path]

    def folder(self, agent: str) -> Folder | None:
        if (path := self._settings.agents[agent].knowledge) is None:
            return None
        if not path.is_dir():
            raise UserError(f"agents.{agent}.knowledge: the folder {path} does not exist")
        own = self._settings.data_dir  # Customers' files are in it.
        return Folder(path, self._files.read, apart={own, own / "files", own / "file-cache", own / "cache"})

    @cached_property
    def _embedder(self) -> Embedder | None:
        return open_embedder(self._settings.embeddings, self._stack, leaves_cores=self._in_background)


def open_embedder(settings: EmbeddingSettings, stack: AsyncExitStack, leaves_cores: bool = False) -> Embedder | None:
    """None if the settings want none. A local model is downloaded and loaded at its first use."""
    embedder: Embedder
    if settings.model == NO_MODEL:
        return None
    if settings.base_url:
        from midrun.agent.knowledge.hosted_embedder import HostedEmbedder  # The SDK is slow to import.

        embedder = HostedEmbedder(settings.model, settings.base_url, revealed(settings.api_key))
    else:
        embedder = local_embedder.LocalEmbedder(settings.model, leaves_cores)
    stack.push_async_callback(embedder.close)
    return embedder


def download_bytes(settings: EmbeddingSettings) -> int:
    """How much the embedding model has yet to download, as far as that is known."""
    return (local_embedder.download_bytes(settings.model) or 0) if settings.is_local else 0
