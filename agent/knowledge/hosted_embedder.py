"""Embeddings from an OpenAI-compatible service."""

from collections.abc import Sequence
from urllib.parse import urlsplit

import httpx2
import numpy as np

from midrun.agent.knowledge.embedder import Vectors, unit_rows
from midrun.agent.text import cut
from midrun.common.openai_client import open_client, response_to
from midrun.common.redaction import redacted
from midrun.common.trouble import Outage, outage_for_status

TIMEOUT_SECONDS = 30
LONGEST_WAIT = 20
BATCH = 32
SHORTEST_CUT = 200
NEUTRAL = "Hello"


class HostedEmbedder:
    unrelated: float | None = None

    def __init__(self, model: str, base_url: str, api_key: str | None) -> None:
        self._host = urlsplit(base_url).netloc.rpartition("@")[2]
        self.name = f"{model} at {self._host}"
        self._model = model
        self._api_key = api_key
        self._client = open_client(base_url, api_key, TIMEOUT_SECONDS)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return np.concatenate([await self._embed(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH)])

    async def close(self) -> None:
        await self._client.close()

    async def _embed(self, texts: Sequence[str]) -> Vectors:
        """What is refused is halved, so that no limit of the server's keeps the other passages from their vectors."""
        response = await self._post([text.encode(errors="replace").decode() or " " for text in texts])
        if response.is_success:
            return self._vectors(response, len(texts))
        # llama.cpp refuses a long text with a 500.
        is_refusal = response.status_code in (400, 413, 422) or "too large" in response.text
        if not is_refusal or texts == [NEUTRAL]:
            raise self._failure(response)
        if half := len(texts) // 2:
            return np.concatenate([await self._embed(texts[:half]), await self._embed(texts[half:])])
        # A short text that is refused while a neutral one passes is left to be found by its words.
        return await self._embed([texts[0][: len(texts[0]) // 2] if len(texts[0]) > SHORTEST_CUT else NEUTRAL])

    async def _post(self, texts: list[str]) -> httpx2.Response:
        body = {"model": self._model, "input": texts}
        request = self._client.post("/embeddings", body=body, cast_to=httpx2.Response)
        return await response_to(request, f"the embeddings service at {self._host}", TIMEOUT_SECONDS)

    def _vectors(self, response: httpx2.Response, count: int) -> Vectors:
        try:
            rows = sorted(response.json()["data"], key=lambda row: row.get("index") or 0)
            vectors = np.array([row["embedding"] for row in rows], np.float32)
            if vectors.ndim == 2 and len(vectors) == count and vectors.size and np.isfinite(vectors).all():
                return unit_rows(vectors)
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise Outage(f"the answer of {self._host} holds no embeddings; check embeddings.base_url")

    def _failure(self, response: httpx2.Response) -> Outage:
        status = response.status_code
        if status == 401:  # Its text can quote the key.
            detail = "check embeddings.api_key"
        else:
            detail = cut(redacted(" ".join(response.text.split()), filter(None, [self._api_key])), 200)
        cause = f"the embeddings service at {self._host} answered HTTP {status}: {detail}"
        outage = outage_for_status(status, cause, response.headers.get("retry-after"))
        outage.retry_after = outage.retry_after and min(outage.retry_after, LONGEST_WAIT)
        return outage
