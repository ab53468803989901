"""What a JSON-RPC error means for a tool call. MCP and A2A both use it."""

from __future__ import annotations

from agentic.engine.values import Json, render
from agentic.tools import ToolFailure

METHOD_NOT_FOUND = -32601
# The request was invalid, named no method, or had bad parameters.
_NOT_RUN = (-32600, METHOD_NOT_FOUND, -32602)


def failure(who: str, code: Json, message: Json) -> ToolFailure:
    return ToolFailure(f"{who} answered with error {render(code)}: {render(message)}", code not in _NOT_RUN)


def error_code(answer: Json) -> Json:
    return (answer.get("error") or {}).get("code")


def result(answer: Json, who: str) -> Json:
    if error := answer.get("error"):
        raise failure(who, error.get("code"), error.get("message"))
    return answer["result"]
