"""The JVM runtimes of Agentic Flink, reached through JPype. Importing this starts no JVM."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from agentic import Agent as WorkflowAgent
from agentic import AgentSpec, ManualClock, load
from agentic import Turn as Event
from agentic.errors import JarNotFoundError, MissingJarError
from agentic.runtime import get_runtime
from agentic_flink.jars import flink_jars
from agentic_flink.jvm import is_started, jclass, shutdown_jvm, start_jvm
from agentic_flink.local import JvmLocalRuntime

if TYPE_CHECKING:
    from agentic_flink.pekko import PekkoRuntime

#: Names that load their module at first use, to keep the way to a first reply short.
_LAZY = {
    "PekkoRuntime": "pekko",
}

__all__ = [
    "AgentSpec",
    "Event",
    "JarNotFoundError",
    "JvmLocalRuntime",
    "ManualClock",
    "MissingJarError",
    "PekkoRuntime",
    "WorkflowAgent",
    "flink_jars",
    "get_runtime",
    "is_started",
    "jclass",
    "load",
    "shutdown_jvm",
    "start_jvm",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
