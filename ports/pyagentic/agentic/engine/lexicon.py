"""The `lexicon` classifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from agentic.engine.text import words


class Lexicon:
    """Lists of words by label. An entry of several words matches them in a row."""

    __slots__ = ("_entries", "_lengths")

    def __init__(self, entries: Mapping[str, Iterable[str]]) -> None:
        self._entries = {label: set(map(words, listed)) - {()} for label, listed in entries.items()}
        self._lengths = {len(entry) for listed in self._entries.values() for entry in listed}

    def classify(self, text: str) -> tuple[str, float] | None:
        """The label with the most hits (the first declared, in a tie) and its share of all hits."""
        tokens = words(text)
        runs = Counter(tokens[at : at + n] for n in self._lengths for at in range(len(tokens) - n + 1))
        hits = {label: sum(runs[entry] for entry in listed) for label, listed in self._entries.items()}
        total = sum(hits.values())
        if not total:
            return None
        label = max(hits, key=hits.__getitem__)
        return label, hits[label] / total
