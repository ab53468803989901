"""Workflows: read from a file or built in Python, checked once, and handed to runtimes as plain JSON."""

from agentic.workflow.builder import Agent
from agentic.workflow.quick import quick_agent
from agentic.workflow.spec import AgentSpec, load

__all__ = ["Agent", "AgentSpec", "load", "quick_agent"]
