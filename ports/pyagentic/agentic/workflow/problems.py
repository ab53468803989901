"""The faults of one workflow, each worded as `file:line: key: what is wrong; what to do`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from agentic.errors import ValidationError
from agentic.workflow.tree import Key, Tree

_SECRET_KEY = re.compile(r"pass(word|wd)|secret|token(?!s)|api.?key|auth|bearer|headers|env$|url$", re.I)
_MAX_SHOWN = 60


class Problems:
    """Collects faults, so that one run reports them all."""

    def __init__(self, tree: Tree, file: str | None) -> None:
        self.tree = tree
        self._file = file
        self._found: list[tuple[int, str]] = []
        self._prefix: Key = ()
        self._first_line = 1
        self._faulty: set[Key] = set()
        #: Settings that are legal but that another setting switches off.
        self.notes: list[str] = []
        #: Declared names that were refused. A use of one is no further fault.
        self.refused_names: set[str] = set()
        for key, line, first in tree.duplicates:
            self._found.append((line, self._word(key, line, f"duplicate key; it is first on line {first}")))

    def within(self, key: Key) -> Problems:
        """A view for a workflow written inside this one, at `key`. Its faults are added to these."""
        node = self.tree.root
        for part in key:
            node = node[part]
        inner = Problems(Tree(node, self.tree.bounds), self._file)
        inner._found, inner._prefix, inner._first_line = self._found, (*self._prefix, *key), self._line(key)
        return inner

    def add(self, key: Key, message: str) -> None:
        """Record a fault, unless the value or what holds it already has one: a second is usually its echo."""
        if not self.has(key):
            self._faulty.add(key)
            self.add_all(key, [message])

    def add_all(self, key: Key, messages: Iterable[str]) -> None:
        line = self._line(key)
        self._found += [(line, self._word(key, line, message)) for message in messages]

    def excuse(self, key: Key) -> None:
        """Say nothing more of `key`: a fault already reported, such as its misspelling, explains it."""
        self._faulty.add(key)

    def has(self, key: Key) -> bool:
        return any(key[:length] in self._faulty for length in range(len(key) + 1))

    def note(self, key: Key, message: str) -> None:
        self.notes.append(self._word(key, self._line(key), message))

    def raise_any(self) -> None:
        if self._found:
            raise ValidationError(*(text for _, text in sorted(self._found, key=lambda found: found[0])))

    def _line(self, key: Key) -> int:
        mark = self.tree.mark(key)
        return mark.line if mark else self._first_line

    def _word(self, key: Key, line: int, message: str) -> str:
        place = [f"{self._file}:{line}"] if self._file else []
        return ": ".join(filter(None, [*place, dotted((*self._prefix, *key)), message]))


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{_cut(part)}" for part in key).lstrip(".")


def shown(value: Any, key: Key = ()) -> str:
    """A value for a message: short, on one line, and withheld where a secret could be."""
    if isinstance(value, dict | list):
        kind = "a mapping" if isinstance(value, dict) else "a list"
        flat = all(not isinstance(item, dict | list) for item in value) and isinstance(value, list)
        return _cut(json.dumps(value[:20], ensure_ascii=False)) if flat and not _is_secret(key) else kind
    if isinstance(value, str):
        return "text (not shown)" if value and _is_secret(key) else repr(_cut(value))
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    return "a number (not shown)" if type(value) is int and _is_secret(key) else json.dumps(value)


def _is_secret(key: Key) -> bool:
    # Under `agent`, keys are the user's own names, such as a path called `password`.
    return key[:1] != ("agent",) and any(isinstance(part, str) and _SECRET_KEY.search(part) for part in key)


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "..."


def closest(word: str, known: Iterable[str], cutoff: float = 0.66) -> str | None:
    import difflib

    by_folded = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word[:200].lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    match = closest(word, known)
    return f"; did you mean {match}?" if match else ""


def suggestion(word: str, known: Iterable[str], noun: str) -> str:
    """The nearest known name, or else a list of them."""
    names = list(known)
    if not names:
        return f"; no {noun} are declared"
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return did_you_mean(word, names) or f"; the {noun} are {listed}"
