"""Running a workflow on a Flink cluster that is already up."""

from agentic_flink.cluster.session import SessionRuntime

__all__ = ["SessionRuntime"]
