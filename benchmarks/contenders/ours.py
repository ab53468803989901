"""The workload on a runtime of Agentic Flink, with default options."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from agentic import load
from agentic.runtime import get_runtime
from benchmarks.workload import Turn


class Support:
    def __init__(self, name: str, store_dir: str | None, tool_url: str | None) -> None:
        document = dict(load(Path(__file__).parents[1] / "support.yaml").document)
        if tool_url:
            document["tools"] = [{"id": "lookup_charge", "kind": "http", "url": tool_url, "effect": "read"}]
        self._runtime = get_runtime(name, store_dir=store_dir)
        self._runtime.deploy(document)

    def submit(self, turn: Turn) -> str | None:
        reply: str | None = self._runtime.submit(turn)["reply"]
        return reply

    def submit_many(self, turns: Sequence[Turn]) -> list[str | None]:
        return [result["reply"] for result in self._runtime.submit_many(turns)]

    def close(self) -> None:
        self._runtime.close()
