"""An embedding model in this process, on CTranslate2."""

import asyncio
import hashlib
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import anyio
import numpy as np

from midrun.agent.knowledge.embedder import Vectors, unit_rows
from midrun.agent.knowledge.settings import DEFAULT_MODEL
from midrun.common.cores import usable_cores
from midrun.common.model_cache import DownloadFailed, cache_folder, cached, downloaded
from midrun.common.trouble import Outage

DEFAULT_MODEL_BYTES = 565_000_000
DEFAULT_MODEL_UNRELATED = 0.64
RETRY_SECONDS = 300
MAX_THREADS = 8
_FILES = ["config.json", "model.safetensors", "tokenizer.json", "1_Pooling/config.json"]


def download_bytes(model: str) -> int | None:
    """How much `fetch` has yet to download. None if there is something, of a size that is not known."""
    if Path(model).is_absolute() or cache_folder(_key(model)).exists():
        return 0
    return DEFAULT_MODEL_BYTES if model == DEFAULT_MODEL else None


def fetch(model: str) -> Path:
    """The folder of the converted model. This blocks while it is downloaded and converted. Raises Outage."""

    def write(target: Path) -> None:
        from midrun.agent.knowledge.convert import write_encoder  # CTranslate2 is slow to import.

        about = "to search knowledge by meaning" + "; 0.6 GB, by IBM, Apache 2.0" * (model == DEFAULT_MODEL)
        with nullcontext(Path(model)) if Path(model).is_absolute() else downloaded(model, _FILES, about) as checkpoint:
            write_encoder(checkpoint, target)

    try:
        return cached(_key(model), write)
    except DownloadFailed as error:
        raise Outage(str(error)) from error
    except Exception as error:  # A checkpoint can be amiss in as many ways as there are libraries that read it.
        raise Outage(f"the embedding model {model!r} cannot be used: {error}") from error


class LocalEmbedder:
    def __init__(self, model: str, leaves_cores: bool = False) -> None:
        """`leaves_cores`: many texts at once take only half of the cores, since customers need the rest."""
        self.name = _key(model)
        self.unrelated = DEFAULT_MODEL_UNRELATED if model == DEFAULT_MODEL else None
        self._model = model
        cores = min(usable_cores(), MAX_THREADS)
        self._lanes = max(cores // 2, 1) if leaves_cores else cores
        self._thread_count = self._lanes + 1  # so that a question never waits behind passages
        self._threads = ThreadPoolExecutor(self._thread_count, "embeddings")
        self._loading = asyncio.Lock()
        self._network: _Network | None = None
        self._failure: tuple[float, Outage] | None = None

    async def embed(self, texts: Sequence[str]) -> Vectors:
        network, loop, lanes = await self._loaded(), asyncio.get_running_loop(), asyncio.Semaphore(self._lanes)

        async def embed_one(text: str) -> Vectors:
            async with lanes:
                return await loop.run_in_executor(self._threads, network.embed, text)

        try:
            return unit_rows(await asyncio.gather(*map(embed_one, texts)))
        except (RuntimeError, ValueError, MemoryError) as error:
            raise Outage(f"the embedding model {self._model!r} failed: {error}") from error

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        self._network = None

    async def _loaded(self) -> "_Network":
        async with self._loading:
            if self._network:
                return self._network
            if self._failure and time.monotonic() < self._failure[0] + RETRY_SECONDS:
                raise Outage(str(self._failure[1]))
            try:
                # A stop does not wait for the download, which the next start takes up again.
                folder = await anyio.to_thread.run_sync(fetch, self._model, abandon_on_cancel=True)
                self._network = await asyncio.wrap_future(self._threads.submit(self._open, folder))
            except Outage as outage:
                self._failure = time.monotonic(), outage
                raise
            return self._network

    def _open(self, folder: Path) -> "_Network":
        try:
            return _Network(folder, self._thread_count)
        except Exception as error:  # The tokenizer raises nothing narrower.
            raise Outage(f"the embedding model in {folder} does not load ({error}); delete that folder") from error


class _Network:
    def __init__(self, folder: Path, threads: int) -> None:
        from ctranslate2 import Encoder
        from tokenizers import Tokenizer

        self._encoder = Encoder(str(folder), compute_type="int8", inter_threads=threads, intra_threads=1)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._takes_first = json.loads((folder / "pooling.json").read_text()).get("pooling_mode_cls_token")

    def embed(self, text: str) -> Vectors:
        """One text at a time: nothing is spent on padding, and a vector never depends on the texts beside it."""
        tokens = self._tokenizer.encode(text.encode(errors="replace").decode()).ids
        states = np.array(self._encoder.forward_batch([tokens]).last_hidden_state)[0]
        return np.array(states[0] if self._takes_first else states.mean(axis=0), np.float32)


def _key(model: str) -> str:
    if (weights := Path(model, "model.safetensors")).is_absolute() and weights.exists():
        return f"embeddings/{hashlib.sha256(f'{model} {weights.stat().st_mtime_ns}'.encode()).hexdigest()[:16]}-v1"
    return f"embeddings/{model.replace('/', '--')}-v1"
