"""Runs the public `agentic/v1` fixtures on any runtime."""
