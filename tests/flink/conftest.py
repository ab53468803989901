from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import pytest

from agentic.conformance.http_stub import HttpStub
from tests.support import runtimes
from tests.support.jobs import Gate


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def flink(cleanup: ExitStack) -> Callable[..., Any]:
    """`flink(workflow, **options)` gives a live `flink-jvm` runtime."""
    return lambda workflow, **options: cleanup.enter_context(runtimes.start("flink-jvm", workflow, **options))


@pytest.fixture
def background(cleanup: ExitStack) -> Callable[..., Any]:
    pool = ThreadPoolExecutor(16)
    cleanup.callback(pool.shutdown, wait=False)
    return pool.submit


@pytest.fixture
def gate(http: HttpStub, cleanup: ExitStack) -> Iterator[Gate]:
    """It asks for `cleanup` so as to open first: closing a runtime waits for the calls in flight."""
    held = Gate(http)
    yield held
    held.open()
