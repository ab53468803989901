"""From texts to vectors: by hashing words, or by asking an OpenAI-compatible or Ollama server."""

from __future__ import annotations

import http.client
import json
import math
import os
from array import array
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Protocol
from urllib.parse import urlsplit

from agentic import secrets
from agentic.engine import hashing
from agentic.retrieval.cache import EmbeddingCache, key
from agentic.retrieval.fault import Fault
from agentic.retrieval.settings import Settings

Vector = Sequence[float]

_BATCH = 32
# For each provider: its usual address, its path and its usual model.
_SERVERS = {
    "openai": ("https://api.openai.com/v1", "/embeddings", "text-embedding-3-small"),
    "ollama": ("http://localhost:11434", "/api/embed", "nomic-embed-text"),
}


class Embedder(Protocol):
    def query(self, text: str) -> Vector: ...

    def passages(self, texts: Sequence[str]) -> list[Vector]: ...


def open_embedder(settings: Settings) -> Embedder:
    return _Hashing(settings.get("dim", 256)) if settings["provider"] == "hashing" else _Server(settings)


class _Hashing:
    """Counts are not scaled: whole numbers are exact in 32 bits, so scores equal the engine's own."""

    def __init__(self, dim: int) -> None:
        self._dim = dim

    def query(self, text: str) -> Vector:
        vector = array("f", bytes(4 * self._dim))
        for slot, count in hashing.count_tokens(text, self._dim).items():
            vector[slot] = count
        return vector

    def passages(self, texts: Sequence[str]) -> list[Vector]:
        return [self.query(text) for text in texts]


class _Server:
    def __init__(self, settings: Settings) -> None:
        self._provider = settings["provider"]
        base_url, path, model = _SERVERS[self._provider]
        url = secrets.expand(settings.get("base_url", base_url)).rstrip("/") + path
        self._url = urlsplit(url)
        self._model = settings.get("model", model)
        self._dim = settings.get("dim")
        self._timeout_ms = settings.get("timeout_ms", 60_000)
        self._key = _key(settings)
        self._cache = EmbeddingCache(f"{url}\n{self._model}")

    def query(self, text: str) -> Vector:
        return self._embed([text.strip() or "."])[0]  # Servers refuse an empty text.

    def passages(self, texts: Sequence[str]) -> list[Vector]:
        """Each batch is cached as it arrives, so an interrupted run loses little."""
        from tqdm import tqdm

        keys = [key(text) for text in texts]
        missing = dict(zip(keys, texts, strict=True))
        known = {k: array("f", data) for k, data in self._cache.entries() if missing.pop(k, None) is not None}
        todo = list(missing.items())
        with tqdm(total=len(todo), desc="Embedding", unit="passage", disable=None if todo else True) as bar:
            for at in range(0, len(todo), _BATCH):
                batch = dict(todo[at : at + _BATCH])
                fresh = dict(zip(batch, self._embed([t.strip() or "." for t in batch.values()]), strict=True))
                self._cache.add([(k, vector.tobytes()) for k, vector in fresh.items()])
                known.update(fresh)
                bar.update(len(batch))
        return [known[k] for k in keys]

    def _embed(self, texts: list[str]) -> list[array[float]]:
        valid = [text.encode("utf-8", "replace").decode() for text in texts]  # no lone surrogates
        status, body = self._post(json.dumps({"model": self._model, "input": valid}))
        vectors = self._vectors(body) if status == 200 else []
        if len(vectors) != len(texts):
            transient = status in (408, 409, 429) or status >= 500
            what = "gave no usable vectors" if status == 200 else f"answered HTTP {status}"
            hint = {401: " (check the API key)", 404: " (check the model and base_url)"}.get(status, "")
            raise self._fault(f"{what}{hint}", body, transient and "insufficient_quota" not in body)
        if self._dim not in (None, len(vectors[0])):
            raise self._fault(f"gives {len(vectors[0])} dimensions, but dim is {self._dim}; correct dim")
        return vectors

    def _vectors(self, body: str) -> list[array[float]]:
        """Nothing unless the body holds vectors of one length with only finite numbers."""
        try:
            reply: Any = json.loads(body)
            if self._provider == "ollama":
                rows = reply["embeddings"]
            else:
                rows = [row["embedding"] for row in sorted(reply["data"], key=lambda r: r.get("index", 0))]
            vectors = [array("f", row) for row in rows]
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            return []
        usable = all(len(v) == len(vectors[0]) > 0 and math.isfinite(sum(v)) for v in vectors)
        return vectors if usable else []

    def _post(self, body: str) -> tuple[int, str]:
        """Follows no redirect, which could carry the key elsewhere."""
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        try:
            with closing(kind(self._address(), timeout=self._timeout_ms / 1000)) as connection:
                connection.request("POST", self._url.path, body, headers)
                response = connection.getresponse()
                return response.status, response.read().decode("utf-8", "replace")
        except TimeoutError:
            raise self._fault(f"did not answer within {self._timeout_ms} ms", transient=True) from None
        except (OSError, http.client.HTTPException) as error:
            raise self._fault("cannot be reached", str(error), transient=True) from None
        except ValueError:  # The message would quote the header.
            raise self._fault("cannot be asked: the API key or base_url has an invalid character") from None

    def _address(self) -> str:
        return self._url.netloc.rpartition("@")[2]

    def _fault(self, what: str, detail: str = "", transient: bool = False) -> Fault:
        detail = " ".join(secrets.scrub(detail, [self._key]).split())[:300]
        message = f"embedding model {self._model} at {self._address()} {what}"
        return Fault(f"{message}: {detail}" if detail else message, transient)


def _key(settings: Settings) -> str:
    if reference := settings.get("api_key") or settings.get("auth", {}).get("bearer"):
        return secrets.resolve(reference)
    return os.environ.get("OPENAI_API_KEY", "").strip() if settings["provider"] == "openai" else ""
