"""Where a runtime reads the time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Protocol

from agentic.errors import ValidationError


class Clock(Protocol):
    def now_ms(self) -> int:
        """Milliseconds since the epoch."""


class SystemClock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000


class ManualClock:
    """A clock that moves only when told to, for tests of timers and limits."""

    def __init__(self, now_ms: int = 0) -> None:
        self._now_ms = _whole_ms("now_ms", now_ms)
        self._lock = threading.Lock()
        self._listeners: dict[object, Callable[[int], object]] = {}

    def now_ms(self) -> int:
        return self._now_ms

    def advance(self, ms: int) -> None:
        """Move forward, then tell every subscriber, on this thread."""
        with self._lock:
            self._now_ms += _whole_ms("ms", ms)
            listeners = list(self._listeners.values())
        for listener in listeners:
            listener(self._now_ms)

    def subscribe(self, listener: Callable[[int], object]) -> Callable[[], None]:
        """Call `listener(now_ms)` after each `advance`, until the returned function is called."""
        token = object()
        with self._lock:
            self._listeners[token] = listener

        def unsubscribe() -> None:
            with self._lock:
                self._listeners.pop(token, None)

        return unsubscribe

    def __repr__(self) -> str:
        return f"ManualClock(now_ms={self._now_ms})"


def _whole_ms(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValidationError(f"{name}: expected a whole number of milliseconds, 0 or more, got {value!r}")
    return value
