"""Other agent frameworks. Nothing here imports one until it is used."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__: list[str] = []


def adapt_tool(given: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A LangChain tool, runnable or compiled graph as a function, with its `parameters` and `description`."""
    from agentic.integrations.langchain_tools import adapt

    return adapt(given)
