"""What tests need from outside the repository. A missing piece skips visibly, and fails in CI."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def require(present: T | None, what: str) -> T:
    """Return `present` if it is truthy. `what` names the missing thing and how to get it."""
    if present:
        return present
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"CI needs {what}", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def shared(*parts: str) -> Path:
    """A path in the public test suite, which is read in place beside the checkout."""
    path = SHARED.joinpath(*parts)
    require(path.exists(), f"../shared/{'/'.join(parts)}")
    return path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def eventually(condition: Callable[[], T], timeout_s: float = 60) -> T:
    """Wait until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(0.02)
    return value
