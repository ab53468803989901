"""Runs the public `agentic/v1` fixtures, on `local-jvm` unless `--runtime` names another."""

import sys

from agentic.conformance.command import main

if __name__ == "__main__":
    sys.exit(main("python -m agentic_flink.conformance", "local-jvm"))
