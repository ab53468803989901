"""The runtime contract, the pure Python runtime, and `get_runtime`, which finds any runtime by name."""

from agentic.runtime.base import DeployWarning
from agentic.runtime.contract import Runtime
from agentic.runtime.local import LocalRuntime
from agentic.runtime.registry import get_runtime
from agentic.turn import Turn

__all__ = ["DeployWarning", "LocalRuntime", "Runtime", "Turn", "get_runtime"]
