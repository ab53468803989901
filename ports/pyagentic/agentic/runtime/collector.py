"""Keeping Python's cycle collector from walking a growing batch of results again and again.

A result is some thirty containers with no cycle among them. At the default threshold the collector takes
half the time of a large `submit_many`. It stays on, so the cycles that tools leave are still freed.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 500_000

_lock = threading.Lock()
_batches = 0
_usual = 0


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Raises the threshold of the youngest generation until the last of the overlapping batches ends."""
    global _batches, _usual
    with _lock:
        if not _batches:
            _usual = gc.get_threshold()[0]
            gc.set_threshold(_usual and max(_usual, _THRESHOLD))  # Zero means never.
        _batches += 1
    try:
        yield
    finally:
        with _lock:
            _batches -= 1
            if not _batches and gc.get_threshold()[0] == _THRESHOLD:
                gc.set_threshold(_usual)
