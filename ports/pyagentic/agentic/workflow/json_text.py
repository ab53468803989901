"""JSON with the line of every entry, which the standard parser does not keep."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from agentic.workflow.tree import Bounds, Key, Mark, MarkedDict, MarkedList, Tree, Unreadable

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}\n]|[^][{}\s,:"]+')


def parse_json(text: str, bounds: Bounds) -> Tree:
    # The standard parser judges the syntax, so the walk below meets only well-formed tokens.
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        raise Unreadable(error.lineno, f"not valid JSON: {error.msg} (column {error.colno})") from None
    except RecursionError:
        raise Unreadable(None, bounds.too_deep()) from None
    except ValueError:
        raise Unreadable(None, "a number is too long; quote it") from None
    tree, tokens = Tree(None, bounds), _tokens(text)
    tree.root = _value(next(tokens), tokens, (), tree)
    return tree


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            yield line, match[0]


def _value(first: tuple[int, str], tokens: Iterator[tuple[int, str]], key: Key, tree: Tree) -> Any:
    line, token = first
    if token not in ("{", "["):
        return json.loads(token)
    tree.check_depth(key, line)
    if token == "[":
        items = MarkedList()
        while (item := next(tokens))[1] != "]":
            items.marks[len(items)] = Mark(*item)
            items.append(_value(item, tokens, (*key, len(items)), tree))
        return items
    mapping = MarkedDict()
    while (name := next(tokens))[1] != "}":
        entry, item = (*key, json.loads(name[1])), next(tokens)
        tree.put(mapping, entry, _value(item, tokens, entry, tree), Mark(name[0], item[1]))
    return mapping
