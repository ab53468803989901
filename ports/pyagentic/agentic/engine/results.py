"""The result of a delivery: a plain dict, read off the turn's record."""

from __future__ import annotations

from agentic.engine.log import Event
from agentic.engine.record import OUTCOMES, Record
from agentic.engine.values import JsonObject

_STATUSES = {"turn_completed": "completed", "turn_suspended": "suspended"}
_CALL_KEYS = ("tool", "index", "attempt", "args", "result", "error")


def of_turn(conversation_id: str, record: Record, state: JsonObject) -> JsonObject:
    stop, route = record.stop(), record.last("routed")
    assert stop is not None, "a running turn has no result"
    ending = stop["payload"]
    return {
        "conversation_id": conversation_id,
        "turn_id": record.turn_id,
        "status": _STATUSES.get(stop["type"]) or ending["status"],
        "path": route["path"] if route else None,
        "reply": ending.get("reply"),
        "tool_calls": _tool_calls(record) if record.calls else [],
        "events": _since_resumed(record.events) if record.questions else record.events,
        "state": state,
        "error": ending.get("error"),
    }


def of_duplicate(conversation_id: str, record: Record, state: JsonObject) -> JsonObject:
    return {**of_turn(conversation_id, record, state), "status": "duplicate", "events": []}


def of_refusal(
    conversation_id: str, turn_id: str, error: JsonObject, events: list[Event], state: JsonObject
) -> JsonObject:
    return {
        "conversation_id": conversation_id,
        "turn_id": turn_id,
        "status": "failed",
        "path": None,
        "reply": None,
        "tool_calls": [],
        "events": events,
        "state": state,
        "error": error,
    }


def _tool_calls(record: Record) -> list[JsonObject]:
    attempts = [event["payload"] for event in record.events if event["type"] in OUTCOMES]
    return [{key: attempt[key] for key in _CALL_KEYS if key in attempt} for attempt in attempts]


def _since_resumed(events: list[Event]) -> list[Event]:
    start = max((at for at, event in enumerate(events) if event["type"] == "turn_resumed"), default=0)
    return events[start:]
