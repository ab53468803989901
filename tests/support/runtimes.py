"""Which runtimes a test runs on. `AGENTIC_TEST_RUNTIMES=local,local-jvm` narrows every list."""

from __future__ import annotations

import os
from typing import Any

import pytest

from agentic.errors import JarNotFoundError
from tests.support.services import require

ALL = ("local", "local-jvm", "flink-jvm", "pyflink", "pekko")
DEFAULT = ("local", "local-jvm", "flink-jvm")
ENGINES = ("local", "local-jvm")


def chosen(*names: str) -> list[str]:
    wanted = os.environ.get("AGENTIC_TEST_RUNTIMES")
    return [name for name in names if not wanted or name in wanted.split(",")]


def on(*names: str) -> pytest.MarkDecorator:
    """Run a test that uses `runtime_name` or `deploy` on these runtimes instead of the default ones."""
    return pytest.mark.runtimes(*names)


def start(name: str, workflow: Any, **options: Any) -> Any:
    """A runtime with the workflow deployed. The caller closes it."""
    from agentic.runtime import get_runtime

    runtime = None
    try:
        runtime = get_runtime(name, **options)
        runtime.deploy(workflow)
    except BaseException as error:
        if runtime is not None:
            runtime.close()
        require(not isinstance(error, JarNotFoundError), f"the runtime {name}: {error}")
        raise
    return runtime


def turn(turn_id: str, text: str = "hello", conversation_id: str = "c1", **fields: Any) -> dict[str, Any]:
    return {"conversation_id": conversation_id, "turn_id": turn_id, "text": text, **fields}


def types(events: list[dict[str, Any]]) -> list[str]:
    return [event["type"] for event in events]
