"""Small workflows for the behaviour tests. They call over HTTP, which every runtime can."""

from __future__ import annotations

from typing import Any

Workflow = dict[str, Any]

PLAIN: Workflow = {"agent": {"paths": {"main": {}}}}
GATED: Workflow = {"agent": {"paths": {"main": {"x-suspend-until": "approval"}}}}


def http_tool(id_: str, url: str, effect: str = "non_idempotent", **settings: Any) -> dict[str, Any]:
    return {"id": id_, "kind": "http", "url": url, "effect": effect, "timeout_ms": 60_000, **settings}


def triggered(*tools: dict[str, Any], **sections: Any) -> Workflow:
    """A text that holds a tool's id calls that tool."""
    path = {"tool_triggers": {tool["id"]: tool["id"] for tool in tools}}
    return {"agent": {"paths": {"main": path}}, "tools": list(tools), **sections}


def scripted(script: list[dict[str, Any]], *tools: dict[str, Any], **sections: Any) -> Workflow:
    llm = {"provider": "stub", "script": script}
    return {"agent": {"paths": {"main": {"brain": "llm"}}}, "llm": llm, "tools": list(tools), **sections}


def retrying(attempts: int) -> dict[str, Any]:
    return {"retry": {"kind": "fixed", "max_attempts": attempts, "initial_delay_ms": 0}}
