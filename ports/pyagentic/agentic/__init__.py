"""Conversational agents that do not lose a turn or pay twice."""

from agentic.clock import ManualClock
from agentic.turn import Turn
from agentic.workflow import Agent, AgentSpec, load, quick_agent

__all__ = ["Agent", "AgentSpec", "ManualClock", "Turn", "load", "quick_agent"]
