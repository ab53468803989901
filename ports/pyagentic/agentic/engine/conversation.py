"""The fold over a conversation's log. Its size depends on the workflow, not on the number of turns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from agentic.engine.values import JsonObject, copy


@dataclass
class Conversation:
    """Everything here follows from the events alone, so a store can rebuild it without a workflow."""

    next_sequence: int = 0
    turn_count: int = 0
    message_count: int = 0
    unfinished: str | None = None
    #: `user_id` and, if it had one, `principal` of the first turn.
    owner: JsonObject | None = None
    #: The state keys that are present once they have a value.
    facets: JsonObject = field(default_factory=dict)
    #: `timer_scheduled` payloads by id, until the timer fires.
    timers: dict[str, JsonObject] = field(default_factory=dict)
    #: Partial matches by pattern name: the `stage` awaited and the `ts` of the first turn.
    patterns: dict[str, JsonObject] = field(default_factory=dict)
    #: Derived turns that have yet to start: `turn_id` and `text`.
    derived: list[JsonObject] = field(default_factory=list)

    @staticmethod
    def restore(snapshot: JsonObject | None) -> Conversation:
        return Conversation(**snapshot) if snapshot else Conversation()

    def snapshot(self) -> JsonObject:
        """The fields that differ from those of an empty conversation. Serialize it before the next event."""
        return {name: value for name, value in vars(self).items() if value}

    @property
    def needs_recovery(self) -> bool:
        return self.unfinished is not None or bool(self.derived)

    @property
    def wake_at_ms(self) -> int | None:
        """The earliest deadline of a timer that fires without waiting for a turn."""
        if not self.timers:
            return None
        return min((timer["due_ms"] for timer in self.timers.values() if timer.get("wake")), default=None)

    def counts(self, max_items: int | None) -> JsonObject:
        length = self.message_count if max_items is None else min(self.message_count, max_items)
        return {"turn_count": self.turn_count, "transcript_length": length}

    def state(self, max_items: int | None) -> JsonObject:
        """The `state` of a result. `max_items` is the size of the transcript window, if there is one."""
        state = self.counts(max_items)
        if self.facets:
            state.update(copy(self.facets))
        return state

    def apply(self, turn_id: str, event: JsonObject) -> None:
        self.next_sequence = event["sequence"] + 1
        type_ = event["type"]
        if self.derived and self.derived[0]["turn_id"] == turn_id:
            del self.derived[0]
        if type_ in PROGRESS:
            self.unfinished = turn_id
            if type_ in _FOLDS:
                _FOLDS[type_](self, event["payload"])
        elif type_ in STOPS:
            self.unfinished = None
            self.derived += event["payload"].get("derived", ())

    def _turn_received(self, payload: JsonObject) -> None:
        self.turn_count += 1
        if self.owner is None:
            self.owner = {key: payload[key] for key in ("user_id", "principal") if key in payload}
        if "event_time_ms" in payload:
            event_time_ms: int = payload["event_time_ms"]
            if event_time_ms >= self.facets.get("watermark_ms", event_time_ms):
                self.facets["watermark_ms"] = event_time_ms

    def _timer_scheduled(self, payload: JsonObject) -> None:
        self.timers[payload["timer_id"]] = payload

    def _timer_fired(self, payload: JsonObject) -> None:
        self.timers.pop(payload["timer_id"], None)
        self.facets.setdefault("fired_timers", []).append(payload["timer_id"])

    def _routed(self, payload: JsonObject) -> None:
        if "patterns" in payload:
            self.patterns = payload["patterns"]

    def _retrieved(self, payload: JsonObject) -> None:
        self.facets["last_retrieved_ids"] = payload["ids"]

    def _tool_called(self, payload: JsonObject) -> None:
        if "state" in payload:
            self.facets.update(payload["state"])

    def _memory_written(self, payload: JsonObject) -> None:
        self.message_count += len(payload["messages"])


_FOLDS: dict[str, Callable[[Conversation, JsonObject], None]] = {
    "turn_received": Conversation._turn_received,
    "timer_scheduled": Conversation._timer_scheduled,
    "timer_fired": Conversation._timer_fired,
    "routed": Conversation._routed,
    "retrieved": Conversation._retrieved,
    "tool_called": Conversation._tool_called,
    "memory_written": Conversation._memory_written,
}

STOPS = frozenset({"turn_completed", "turn_failed", "turn_suspended"})

# The events after which a turn is running. `signal_refused` and types from a later version change nothing.
PROGRESS = frozenset(_FOLDS) | {
    "brain_started",
    "compensation_completed",
    "compensation_failed",
    "compensation_started",
    "compensation_step",
    "delegated",
    "guardrail_rejected",
    "limit_exceeded",
    "llm_called",
    "reply_drafted",
    "tool_failed",
    "tool_intent",
    "tool_refused",
    "turn_resumed",
    "unknown_outcome",
    "verification_failed",
}
