"""Keeping Python's cycle collector from walking a growing batch of results again and again.

A result is some thirty containers with no cycle among them. At the default threshold the collector takes
half the time of a large `submit_many`. So it is run once for each part of the batch instead, which also
frees the cycles that tools leave.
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


def collect_young() -> None:
    """Walk the newest results while they are in the processor's cache, and move them out of the way."""
    if gc.isenabled() and gc.get_count()[0] > _usual > 0:
        gc.collect(1)
