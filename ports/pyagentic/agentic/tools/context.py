"""What a function tool receives in a parameter named `context`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolContext:
    conversation_id: str
    turn_id: str
    tool: str
    #: The call's place among those of its turn, from 0.
    index: int
    #: From 1.
    attempt: int
    #: The same for every attempt of this call, on any runtime and after any crash.
    idempotency_key: str
    user_id: str
    principal: Mapping[str, Any] | None = None
    #: The turn's text.
    text: str = ""
