"""The `hashing` embedder, and exact search over it. Scores are equal on both engines."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping

from agentic.engine.text import fold

_TOKEN = re.compile(r"[a-z0-9]+")


def embed(text: str, dim: int) -> list[float]:
    """Token counts by hash, scaled to length 1. A text with no tokens gives zeros."""
    counts = count_tokens(text, dim)
    length = math.sqrt(_squared_length(counts)) or 1.0
    return [counts[slot] / length for slot in range(dim)]


def round_score(cosine: float) -> float:
    """Nine places, so that passages that tie are ordered by id rather than by rounding noise."""
    return math.floor(cosine * 1e9 + 0.5) / 1e9


class HashingIndex:
    """An inverted index of integer counts: only the last division of a cosine rounds."""

    __slots__ = ("_dim", "_postings", "_squared_lengths", "texts")

    def __init__(self, texts: Mapping[str, str], dim: int) -> None:
        self.texts = dict(sorted(texts.items()))
        self._dim = dim
        self._postings: dict[int, list[tuple[str, int]]] = {}
        self._squared_lengths: dict[str, int] = {}
        for id_, text in self.texts.items():
            counts = count_tokens(text, dim)
            self._squared_lengths[id_] = _squared_length(counts)
            for slot, count in counts.items():
                self._postings.setdefault(slot, []).append((id_, count))

    def search(self, text: str, top_k: int) -> list[tuple[str, float]]:
        """Ids and cosines, best first, then by id in code point order."""
        query = count_tokens(text, self._dim)
        dots = dict.fromkeys(self.texts, 0)
        for slot, weight in query.items():
            for id_, count in self._postings.get(slot, ()):
                dots[id_] += weight * count
        squared = _squared_length(query)
        scores = [
            (id_, round_score(dot / math.sqrt(float(squared) * self._squared_lengths[id_])) if dot else 0.0)
            for id_, dot in dots.items()
        ]
        return sorted(scores, key=lambda score: -score[1])[:top_k]


def count_tokens(text: str, dim: int) -> Counter[int]:
    return Counter(_fnv1a(token) % dim for token in _TOKEN.findall(fold(text)))


def _squared_length(counts: Counter[int]) -> int:
    return sum(count * count for count in counts.values())


def _fnv1a(token: str) -> int:
    value = 0x811C9DC5
    for byte in token.encode("ascii"):
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value
