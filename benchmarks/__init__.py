"""Agentic Flink beside its peers on one workload. docs/performance.md describes the method."""
