"""Search over vectors in memory. `MemoryCorpus.java` gives the same scores.

A fast method only draws up a shortlist. Scores come from 64-bit sums rounded to nine places, so the order
does not depend on the method or the engine.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from operator import mul

from agentic.engine.hashing import round_score
from agentic.engine.requests import Passage
from agentic.errors import ValidationError
from agentic.retrieval.embedders import Vector
from agentic.retrieval.fault import Fault
from agentic.retrieval.settings import Settings

#: Up to this many passages a scan is quick enough, and unlike a graph it misses nothing.
SCAN_LIMIT = 1000
# Up to this many, importing NumPy costs more than it saves.
_PLAIN_LIMIT = 64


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
        self._kb = kb
        self._dimension = len(vectors[0]) if vectors else 0
        for vector in vectors:
            self._check_dimension(vector)
        graph = uses_graph(store, len(kb))
        if graph or (len(kb) > _PLAIN_LIMIT and find_spec("numpy")):
            from agentic.retrieval.matrix import Matrix

            self._shortlist = Matrix(vectors, store if graph else None).shortlist
        else:
            self._shortlist = _Plain(vectors).shortlist

    def search(self, query: Vector, top_k: int) -> list[Passage]:
        """Best first, then by id."""
        if not self._kb:
            return []
        self._check_dimension(query)
        cosines: Iterable[tuple[int, float]] = ((at, 0.0) for at in range(len(self._kb)))
        if any(query):  # A query of zeros ties with every passage.
            cosines = self._shortlist(query, top_k)
        ranked = sorted((-round_score(cosine), self._kb[at]["id"], at) for at, cosine in cosines)
        return [Passage(id_, self._kb[at]["text"], -score) for score, id_, at in ranked[:top_k]]

    def _check_dimension(self, vector: Vector) -> None:
        if len(vector) != self._dimension:
            raise Fault(
                f"the embedding model gave {self._dimension} dimensions and now gives {len(vector)}; "
                "if the server's model was replaced, give the new one another name"
            )


class _Plain:
    """Needs no library, and shortlists everything."""

    def __init__(self, vectors: Sequence[Vector]) -> None:
        self._rows = [(vector, _dot(vector, vector) or 1.0) for vector in vectors]

    def shortlist(self, query: Vector, count: int) -> list[tuple[int, float]]:
        squared = _dot(query, query)
        return list(enumerate(_dot(query, row) / math.sqrt(squared * other) for row, other in self._rows))


def _dot(a: Vector, b: Vector) -> float:
    total: float = sum(map(mul, a, b))
    return total
