"""Conversational agents that do not lose a turn or pay twice."""
