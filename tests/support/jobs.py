"""A workflow whose one tool a test can hold in mid-call, for the tests of Flink jobs."""

from __future__ import annotations

import threading
from typing import Any

from agentic.conformance.http_stub import HttpStub, Request, Response
from tests.support.services import eventually


def workflow(url: str | None = None, effect: str | None = "idempotent", **sections: Any) -> dict[str, Any]:
    """The word `pay` calls the tool at `url`, and `approve` waits for a signal."""
    tool: dict[str, Any] = {"kind": "http", "url": url, "timeout_ms": 170_000} if url else {"value": "paid"}
    return {
        "agent": {
            "id": "shop",
            "router": {"rules": {"gated": ["approve"]}, "default": "main"},
            "paths": {"main": {"tool_triggers": {"pay": "pay"}}, "gated": {"x-suspend-until": "approval"}},
        },
        "tools": [{"id": "pay", **tool, **({"effect": effect} if effect else {})}],
        **sections,
    }


class Gate:
    """A route of the stub that answers nothing until it is opened."""

    def __init__(self, http: HttpStub) -> None:
        self.url = f"{http.url}/gate"
        self.keys: list[str | None] = []
        self._open = threading.Event()
        http.routes["gate"] = self._answer

    def open(self) -> None:
        self._open.set()

    def await_calls(self, count: int) -> None:
        eventually(lambda: len(self.keys) >= count, 150)

    def _answer(self, request: Request) -> Response:
        self.keys.append(request.key)
        self._open.wait(170)
        return Response("paid")
