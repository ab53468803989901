"""Parsed text as dicts and lists that remember where each entry was written."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 64


class Bounds(NamedTuple):
    """How large a workflow may be. The fields are keywords of `load`, and options of a runtime."""

    max_workflow_bytes: int = MAX_BYTES
    max_workflow_depth: int = MAX_DEPTH

    def too_large(self, how: str = "") -> str:
        megabytes, rest = divmod(self.max_workflow_bytes, 1 << 20)
        size = f"{self.max_workflow_bytes} bytes" if rest else f"{megabytes} MB"
        return f"larger than the limit of {size}{how} (max_workflow_bytes)"

    def too_deep(self) -> str:
        return f"nested more than {self.max_workflow_depth} levels deep (max_workflow_depth)"


USUAL = Bounds()

#: The way from a document's root to one value.
Key = tuple[str | int, ...]


class Mark(NamedTuple):
    line: int
    #: A scalar as it was written, so that the keyword `007` does not become "7".
    spelling: str | None = None


class MarkedDict(dict[str, Any]):
    def __init__(self) -> None:
        self.marks: dict[str | int, Mark] = {}


class MarkedList(list[Any]):
    def __init__(self) -> None:
        self.marks: dict[str | int, Mark] = {}


class Unreadable(Exception):
    """The text cannot be parsed any further."""

    def __init__(self, line: int | None, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class Tree:
    root: Any
    bounds: Bounds = USUAL
    #: Each key written twice in one mapping, with its second and first lines.
    duplicates: list[tuple[Key, int, int]] = field(default_factory=list)

    def put(self, mapping: MarkedDict, key: Key, value: Any, mark: Mark) -> None:
        name = str(key[-1])
        if name in mapping:
            self.duplicates.append((key, mark.line, mapping.marks[name].line))
        else:
            mapping[name], mapping.marks[name] = value, mark

    def mark(self, key: Key) -> Mark | None:
        """Where `key` was written, or else its nearest ancestor. None if the tree is not from text."""
        node, found = self.root, None
        for part in key:
            if not isinstance(node, MarkedDict | MarkedList) or part not in node.marks:
                return found and Mark(found.line)
            found = node.marks[part]
            node = node[part]  # type: ignore[index]
        return found

    def check_depth(self, key: Key, line: int) -> None:
        if len(key) >= self.bounds.max_workflow_depth:
            raise Unreadable(line, self.bounds.too_deep())


def parse_int(text: str, base: int, line: int) -> int:
    try:
        return int(text, base)
    except ValueError:
        raise Unreadable(line, f"the number {text[:20]}... is too long; quote it") from None
