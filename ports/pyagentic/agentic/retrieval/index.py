"""Search over vectors in memory. `MemoryCorpus.java` gives the same scores.

A fast method in 32 bits only draws up a shortlist. Scores and order come from one exact calculation, so
they do not depend on the method or the engine.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from operator import mul
from typing import Any

from agentic.engine.hashing import round_score
from agentic.engine.requests import Passage
from agentic.errors import ValidationError
from agentic.retrieval.embedders import Vector
from agentic.retrieval.fault import Fault
from agentic.retrieval.settings import Settings

_Shortlist = Callable[[Vector, int], Iterable[int]]

#: Up to this many passages a scan is quick enough, and unlike a graph it misses nothing.
SCAN_LIMIT = 1000
# More than a cosine can be off by in 32 bits.
_NOISE = 1e-5


def uses_graph(store: Settings, passages: int) -> bool:
    if store["kind"] != "hnsw" or passages <= SCAN_LIMIT:
        return False
    if find_spec("usearch") is None:
        raise ValidationError(
            f"retrieval.vector_store: hnsw over more than {SCAN_LIMIT} passages needs usearch; "
            'run pip install ".[hnsw]" in the checkout'
        )
    return True


class Index:
    def __init__(self, kb: Sequence[Settings], vectors: Sequence[Vector], store: Settings) -> None:
        for vector in vectors:
            _check_dimension(vector, vectors[0])
        self._kb, self._vectors = kb, vectors
        self._squared_lengths: dict[int, float] = {}
        self._shortlist: _Shortlist = lambda query, count: range(len(kb))
        if uses_graph(store, len(kb)):
            self._shortlist = _graph(_matrix(vectors), store)
        elif len(kb) > 64 and find_spec("numpy"):
            self._shortlist = _scan(_matrix(vectors))

    def search(self, query: Vector, top_k: int) -> list[Passage]:
        """Best first, then by id."""
        if not self._kb:
            return []
        _check_dimension(query, self._vectors[0])
        squared = _dot(query, query)
        # A query of zeros ties with every passage.
        places = self._shortlist(query, min(top_k, len(self._kb))) if squared else range(len(self._kb))
        ranked = sorted((-self._cosine(query, squared, at), self._kb[at]["id"], at) for at in places)
        return [Passage(id_, self._kb[at]["text"], -score) for score, id_, at in ranked[:top_k]]

    def _cosine(self, query: Vector, squared: float, at: int) -> float:
        vector = self._vectors[at]
        if not (dot := squared and _dot(query, vector)):
            return 0.0
        if at not in self._squared_lengths:
            self._squared_lengths[at] = _dot(vector, vector)
        return round_score(dot / math.sqrt(squared * self._squared_lengths[at]))


def _dot(a: Vector, b: Vector) -> float:
    total: float = sum(map(mul, a, b))
    return total


def _check_dimension(vector: Vector, first: Vector) -> None:
    if len(vector) != len(first):
        raise Fault(
            f"the embedding model gave {len(first)} dimensions and now gives {len(vector)}; "
            "if the server's model was replaced, give the new one another name"
        )


def _matrix(vectors: Sequence[Vector]) -> Any:
    """One row of length 1, or of zeros, for each vector."""
    import numpy

    matrix = numpy.array(vectors, dtype=numpy.float32)
    matrix /= numpy.maximum(numpy.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)
    return matrix


def _scan(matrix: Any) -> _Shortlist:
    import numpy

    def shortlist(query: Vector, count: int) -> list[int]:
        scores = matrix @ _matrix([query])[0]
        return list(map(int, numpy.flatnonzero(scores >= numpy.partition(scores, -count)[-count] - _NOISE)))

    return shortlist


def _graph(matrix: Any, store: Settings) -> _Shortlist:
    import numpy
    from usearch.index import Index as Graph

    ef_search = store.get("ef_search", 128)
    graph = Graph(
        ndim=matrix.shape[1],
        metric="ip",
        dtype="f32",
        connectivity=max(store.get("m", 16), 2),
        expansion_add=store.get("ef_construction", 100),
        expansion_search=ef_search,
    )
    graph.add(numpy.arange(len(matrix)), matrix, threads=1)  # One thread builds the same graph each time.
    searching = threading.Lock()  # The library keeps a search's working memory in the graph.

    def shortlist(query: Vector, count: int) -> list[int]:
        with searching:
            found = graph.search(_matrix([query])[0], max(count, ef_search), threads=1)
        last = found.distances[:count][-1]
        return list(map(int, found.keys[found.distances <= last + _NOISE]))

    return shortlist
