"""One module for each product, behind one interface. Each is imported only in the process that times it."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Protocol

from benchmarks.workload import Turn

RUNTIMES = ("local", "local-jvm", "flink-jvm")
_MODULES = {
    **dict.fromkeys(RUNTIMES, "ours"),
    "langgraph": "on_langgraph",
    "langgraph-exit": "on_langgraph",
    "dbos": "on_dbos",
    "flink-agents": "on_flink_agents",
}


class Contender(Protocol):
    """Keeps each conversation's transcript and order, and answers a repeated turn id from its record."""

    def submit(self, turn: Turn) -> str | None: ...

    def submit_many(self, turns: Sequence[Turn]) -> list[str | None]: ...

    def close(self) -> None: ...


def start(name: str, store_dir: str | None, tool_url: str | None = None) -> Contender:
    """With no `store_dir` the state is in memory; with no `tool_url` the tool answers at once."""
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
    contender: Contender = module.Support(name, store_dir, tool_url)
    return contender
