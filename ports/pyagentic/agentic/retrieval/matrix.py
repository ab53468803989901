"""Shortlists over many vectors: by one NumPy product, or by USearch's HNSW graph."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy

from agentic.retrieval.embedders import Vector
from agentic.retrieval.settings import Settings

# More than a cosine can be off by in 32 bits.
_NOISE = 1e-5


class Matrix:
    def __init__(self, vectors: Sequence[Vector], graph: Settings | None) -> None:
        self._rows = numpy.array(vectors, dtype=numpy.float32)
        self._squared_lengths = numpy.einsum("ij,ij->i", self._rows, self._rows, dtype=numpy.float64)
        self._squared_lengths[self._squared_lengths == 0] = 1
        self._lengths = numpy.sqrt(self._squared_lengths).astype(numpy.float32)
        self._graph = None if graph is None else _Graph(self._rows / self._lengths[:, None], graph)

    def shortlist(self, query: Vector, count: int) -> list[tuple[int, float]]:
        """The places and cosines of the `count` nearest rows, and of any that may tie with them."""
        exact = numpy.array(query, dtype=numpy.float64)
        squared = exact @ exact
        unit = (exact / numpy.sqrt(squared)).astype(numpy.float32)
        if self._graph is None:
            places = _best(self._rows @ unit / self._lengths, count)
        else:
            near = self._graph.nearest(unit, count)
            places = near[_best(self._rows[near] @ unit / self._lengths[near], count)]
        cosines = self._rows[places] @ exact / numpy.sqrt(squared * self._squared_lengths[places])
        return list(zip(places.tolist(), cosines.tolist(), strict=True))


def _best(scores: Any, count: int) -> Any:
    last = -min(count, len(scores))
    return numpy.flatnonzero(scores >= numpy.partition(scores, last)[last] - _NOISE)


class _Graph:
    """It holds 16-bit copies, which halves the memory that a search waits for."""

    def __init__(self, unit_rows: Any, settings: Settings) -> None:
        from usearch.index import Index

        self._ef_search = settings.get("ef_search", 64)
        self._lock = threading.Lock()  # The library keeps a search's working memory in the index.
        self._index = Index(
            ndim=unit_rows.shape[1],
            metric="ip",
            dtype="bf16",
            connectivity=max(settings.get("m", 16), 2),
            expansion_add=settings.get("ef_construction", 100),
            expansion_search=self._ef_search,
        )
        # One thread builds the same graph each time.
        self._index.add(numpy.arange(len(unit_rows)), unit_rows, threads=1)

    def nearest(self, unit: Any, count: int) -> Any:
        with self._lock:
            return self._index.search(unit, max(count, self._ef_search), threads=1).keys
