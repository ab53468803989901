"""One pass over a turn, from its top. It reuses what the record holds and stops at what is missing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agentic.engine import identity
from agentic.engine.conversation import Conversation
from agentic.engine.log import Segment
from agentic.engine.plan import Path, Plan
from agentic.engine.record import Record
from agentic.engine.requests import Request
from agentic.engine.values import Json, JsonObject

Key = tuple[str | int, ...]
"""Names a request within a conversation, and is the same on every pass: the turn id, then a kind."""


class Blocked(BaseException):
    """The pass needs answers from its driver."""

    def __init__(self, asked: list[tuple[Key, Request]]) -> None:
        self.asked = asked


class Suspension(BaseException):
    """The turn needs an answer from a person. `questions` makes these."""

    def __init__(self, payload: JsonObject) -> None:
        self.payload = payload


class Failure(BaseException):
    """The turn ends without a reply."""

    def __init__(self, error_class: str, message: str, status: str = "failed") -> None:
        self.error = {"class": error_class, "message": message}
        self.status = status


class Desk:
    """What one writer has in hand between passes. None of it is on the log."""

    __slots__ = ("answers", "conversation", "conversation_id", "licences", "now_ms", "plan", "segments")

    def __init__(self, plan: Plan, conversation_id: str) -> None:
        self.plan = plan
        self.conversation_id = conversation_id
        self.conversation: Conversation
        self.now_ms = 0
        #: Appended since the last commit.
        self.segments: list[Segment] = []
        self.answers: dict[Key, Any] = {}
        #: Turn id and index of each call whose next attempt was allowed by an event that this writer
        #: appended. Such an event that it merely finds on the log may have been acted on already.
        self.licences: set[tuple[str, int]] = set()

    def append(self, record: Record, type_: str, payload: JsonObject) -> None:
        conversation, segments, turn_id = self.conversation, self.segments, record.turn_id
        event = {
            "type": type_,
            "sequence": conversation.next_sequence,
            "payload": payload,
            "timestamp": self.now_ms,
            "metadata": {},
        }
        if segments and segments[-1].turn_id == turn_id:
            segments[-1].events.append(event)
        else:
            segments.append(Segment(turn_id, conversation.next_sequence, self.now_ms, [event]))
        conversation.apply(turn_id, event)
        record.add(event)


class Run:
    """The position of a pass within its turn."""

    __slots__ = (
        "_cursors",
        "desk",
        "handoff",
        "model_answers",
        "next_index",
        "path",
        "plan",
        "received",
        "record",
        "replaying",
        "reusable",
        "text",
    )

    def __init__(self, desk: Desk, record: Record, received: JsonObject) -> None:
        self.desk = desk
        self.plan = desk.plan
        self.record = record
        #: The payload of `turn_received`.
        self.received = received
        self.text: str = received["text"]
        #: False on a turn's first pass, which has nothing to look up.
        self.replaying = bool(record.events)
        self.path: Path
        self.next_index = 0
        #: How many answers the brain has had from its model.
        self.model_answers = 0
        #: The indexes of the calls that earlier rounds made.
        self.reusable = range(0)
        #: The path to which a call has just transferred the conversation.
        self.handoff: str | None = None
        self._cursors: dict[str, int] = {}

    @property
    def clock_ms(self) -> int:
        """The turn's one reading of the processing clock."""
        events = self.record.events
        return int(events[0]["timestamp"]) if events else self.desk.now_ms

    @property
    def who(self) -> str:
        return identity.who(self.received["user_id"], self.received.get("principal", {}).get("tenant"))

    def key(self, name: int | str) -> str:
        return identity.idempotency_key(self.desk.conversation_id, self.record.turn_id, name)

    def redact(self, value: Json) -> Json:
        redactor = self.plan.policies.redactor
        return redactor.clean(value) if redactor else value

    def emit(self, type_: str, payload: JsonObject) -> JsonObject:
        self.desk.append(self.record, type_, payload)
        return payload

    def recall(self, type_: str) -> JsonObject | None:
        """The next recorded event of this type. After None, the caller emits it or emits no more of them."""
        if not self.replaying:
            return None
        position = self._cursors.get(type_, 0)
        self._cursors[type_] = position + 1
        recorded = self.record.by_type.get(type_)
        return recorded[position] if recorded and position < len(recorded) else None

    def once(self, type_: str, payload: JsonObject) -> JsonObject:
        """The next recorded event of this type, else `payload`, emitted."""
        if self.replaying and (recorded := self.recall(type_)) is not None:
            return recorded
        self.desk.append(self.record, type_, payload)
        return payload

    def refuse(self, type_: str, payload: JsonObject, message: str) -> Failure:
        """Log a refusal by policy, unless a crash left it there already."""
        step = self.record.latest_step()
        if step is None or step["type"] != type_:
            self.emit(type_, payload)
        return Failure("policy", message)

    def just_after(self, type_: str) -> bool:
        """Whether the turn got no further than the event of this type that the pass has just been through."""
        step = self.record.latest_step()
        caught_up = not self.replaying or self._cursors.get(type_, 0) >= len(self.record.all(type_))
        return step is not None and step["type"] == type_ and caught_up

    def ask(self, name: Key, request: Callable[[], Request]) -> Any:
        """The driver's answer to a request. Until there is one, the pass stops here."""
        key = (self.record.turn_id, *name)
        if key in self.desk.answers:
            return self.desk.answers[key]
        raise Blocked([(key, request())])
