"""What the log holds about one turn, indexed for replay."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from agentic.engine.conversation import PROGRESS, STOPS
from agentic.engine.log import Event
from agentic.engine.values import JsonObject

#: The events that end an attempt of a tool call.
OUTCOMES = ("tool_called", "delegated", "compensation_step", "tool_failed")


@dataclass(slots=True)
class CallHistory:
    """The events about one call index, as payloads."""

    #: `tool`, `args` and `approved` of a person's answer.
    approval: JsonObject | None = None
    intent: JsonObject | None = None
    outcomes: list[JsonObject] = field(default_factory=list)
    #: An `unknown_outcome` that nothing has settled.
    unknown: JsonObject | None = None
    #: A signal that settled one, until the attempt that follows from it is recorded.
    resolution: JsonObject | None = None
    resolutions: int = 0
    #: When the latest attempt may have begun.
    licensed_ms: int = 0

    @property
    def succeeded(self) -> bool:
        return bool(self.outcomes) and "error" not in self.outcomes[-1]


class Record:
    """Empty for a turn that has not started."""

    __slots__ = ("abandoned", "by_type", "calls", "events", "gates", "questions", "turn_id")

    def __init__(self, turn_id: str, events: Iterable[Event] = ()) -> None:
        self.turn_id = turn_id
        self.events: list[Event] = []
        self.by_type: dict[str, list[JsonObject]] = {}
        self.calls: dict[int, CallHistory] = {}
        #: The sequence numbers of its `turn_suspended` events.
        self.questions: list[int] = []
        #: By path, the signal that answered its `x-suspend-until`.
        self.gates: dict[str, JsonObject] = {}
        #: A person gave up on a mismatch.
        self.abandoned = False
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        type_ = event["type"]
        self.events.append(event)
        if type_ in self.by_type:
            self.by_type[type_].append(event["payload"])
        else:
            self.by_type[type_] = [event["payload"]]
        if type_ in _FOLDS:
            _FOLDS[type_](self, event)

    def all(self, type_: str) -> Sequence[JsonObject]:
        return self.by_type.get(type_, ())

    def last(self, type_: str) -> JsonObject | None:
        payloads = self.by_type.get(type_)
        return payloads[-1] if payloads else None

    def delivery(self) -> JsonObject:
        """The payload of `turn_received`, which a turn that began with a timer keeps in its first event."""
        return self.last("turn_received") or self.by_type["timer_fired"][0]["delivery"]

    def stop(self) -> Event | None:
        """The event at which the turn rests, or None if it is running."""
        for event in reversed(self.events):
            if event["type"] in STOPS:
                return event
            if event["type"] in PROGRESS:
                break
        return None

    def latest_step(self) -> Event | None:
        return next((event for event in reversed(self.events) if event["type"] in PROGRESS), None)

    def history(self, index: int) -> CallHistory:
        if index not in self.calls:
            self.calls[index] = CallHistory()
        return self.calls[index]

    def _intended(self, event: Event) -> None:
        history = self.history(event["payload"]["index"])
        history.intent, history.licensed_ms = event["payload"], event["timestamp"]

    def _attempted(self, event: Event) -> None:
        history = self.history(event["payload"]["index"])
        history.outcomes.append(event["payload"])
        history.unknown = history.resolution = None
        history.licensed_ms = event["timestamp"]

    def _lost(self, event: Event) -> None:
        history = self.history(event["payload"]["index"])
        history.unknown, history.resolution = event["payload"], None

    def _suspended(self, event: Event) -> None:
        self.questions.append(event["sequence"])

    def _resumed(self, event: Event) -> None:
        question, signal = self.by_type["turn_suspended"][-1], event["payload"]["signal"]
        if "path" in question:
            self.gates[question["path"]] = signal
        elif question["until"] == "mismatch":
            self.abandoned = signal.get("resolution") == "failed"
        elif question["until"] == "tool_approval":
            approval = {"tool": question["tool"], "args": question["args"], "approved": signal["approved"]}
            self.history(question["index"]).approval = approval
        else:
            history = self.history(question["index"])
            history.unknown, history.resolution, history.licensed_ms = None, signal, event["timestamp"]
            history.resolutions += 1

    def _moved_on(self, event: Event) -> None:
        """A saga left a step behind. If it took no index, the next call must not inherit its approval."""
        self.calls.pop(event["payload"]["next_index"], None)


_FOLDS: dict[str, Callable[[Record, Event], None]] = {
    "tool_intent": Record._intended,
    **dict.fromkeys(OUTCOMES, Record._attempted),
    "unknown_outcome": Record._lost,
    "turn_suspended": Record._suspended,
    "turn_resumed": Record._resumed,
    "compensation_started": Record._moved_on,
    "compensation_failed": Record._moved_on,
}
