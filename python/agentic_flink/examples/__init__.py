"""Programs to run with `python -m agentic_flink.examples.NAME`."""
