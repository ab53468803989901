"""What a conversation's log says, for the protocols that report on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agentic.engine.conversation import PROGRESS, STOPS

Event = dict[str, Any]


@dataclass(frozen=True)
class Standing:
    """Where a turn stands. `status` is `running`, or what the turn's result said."""

    status: str
    reply: str | None = None
    error: dict[str, Any] | None = None
    #: The `turn_suspended` payload: `until`, `message` and `options`.
    question: dict[str, Any] | None = None

    @staticmethod
    def of(events: list[Event]) -> Standing:
        """From the events of one turn."""
        last = next((e for e in reversed(events) if e["type"] in STOPS or e["type"] in PROGRESS), None)
        if last is None or last["type"] in PROGRESS:
            return Standing("running")
        payload = last["payload"]
        if last["type"] == "turn_suspended":
            return Standing("suspended", question=payload)
        if last["type"] == "turn_completed":
            return Standing("completed", reply=payload["reply"])
        return Standing(payload["status"], error=payload["error"])


def turns_of(log: list[Event]) -> dict[str, list[Event]]:
    turns: dict[str, list[Event]] = {}
    for event in log:
        turns.setdefault(event["turn_id"], []).append(event)
    return turns


def owner(log: list[Event]) -> dict[str, Any] | None:
    """The principal of the first turn, if it had one."""
    return _received(log).get("principal")


def _received(events: list[Event]) -> dict[str, Any]:
    return next((event["payload"] for event in events if event["type"] == "turn_received"), {})


def summary(conversation_id: str, log: list[Event]) -> dict[str, Any]:
    turns = list(turns_of(log).values())
    statuses = [Standing.of(events).status for events in turns]
    return {
        "conversation_id": conversation_id,
        "turns": len(turns),
        "text": _received(turns[-1]).get("text", "")[:200],
        "status": "suspended" if "suspended" in statuses else statuses[-1],
        "updated_ms": log[-1]["timestamp"],
    }
