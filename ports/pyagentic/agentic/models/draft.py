"""A model's reply while it is being read, whole or as a stream.

Servers that claim one format differ in how they write tool calls, so every provider reads them through this.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from agentic.engine.requests import ModelCall, Reply, Usage
from agentic.engine.values import Json, JsonObject, loads, render, to_json


@dataclass(slots=True)
class _Call:
    slot: Json
    id: str
    name: str
    args: str = ""

    def is_followed_by(self, id_: str, name: str, args: str) -> bool:
        """Whether a fragment in this call's slot opens another call rather than continue this one."""
        if not (name and self.name):
            return False
        if id_ and id_ != self.id:
            return True
        return bool(args.strip()) and self.args.rstrip().endswith("}") and _arguments(self.args) is not None


class Draft:
    def __init__(self, on_text: Callable[[str], None] | None = None) -> None:
        #: The server has said that the reply is over, and whether the token limit ended it.
        self.finished = False
        self.cut = False
        #: The server stopped it for its content.
        self.filtered = False
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.chars = 0
        self._on_text = on_text
        self._text: list[str] = []
        self._calls: list[_Call] = []

    def add_text(self, text: Json) -> None:
        if text := _string(text):
            self._text.append(text)
            self.chars += len(text)
            if self._on_text is not None:
                self._on_text(text)

    def add_call(self, slot: Json, id_: Json, name: Json, args: Json) -> None:
        """A call or a fragment of one, for the `slot` that the server names. `args` are JSON or its text."""
        id_, name, args = _string(id_), _string(name), "" if args is None else render(args)
        in_slot = [call for call in self._calls if call.slot == slot]
        named = [call for call in (in_slot if name else self._calls) if id_ and call.id == id_]
        call = next(reversed(named or in_slot), None)
        if call is None or call.is_followed_by(id_, name, args):
            call = _Call(slot, id_, name)
            self._calls.append(call)
        elif name != call.name:
            call.name += name
        call.args += args
        self.chars += len(args)

    def add_whole_call(self, id_: Json, name: Json, args: Json) -> None:
        self.add_call(f"whole {len(self._calls)}", id_, name, args)

    def count(self, input_tokens: Json, output_tokens: Json) -> None:
        if type(input_tokens) is int:
            self.input_tokens = input_tokens
        if type(output_tokens) is int:
            self.output_tokens = output_tokens

    def reply(self, step: int) -> Reply:
        """Each call once, under an id of its own. Arguments that the token limit may have cut are None."""
        calls: list[ModelCall] = []
        for call in self._distinct_calls():
            taken = any(other.id == call.id for other in calls)
            id_ = call.id if call.id and not taken else f"call_{step}_{len(calls)}"
            cut = self.cut and call is self._calls[-1]
            calls.append(ModelCall(id_, call.name, None if cut else _arguments(call.args)))
        counted = self.input_tokens is not None or self.output_tokens is not None
        usage = Usage(self.input_tokens or 0, self.output_tokens or 0) if counted else None
        return Reply("".join(self._text), tuple(calls), usage, self.cut)

    def _distinct_calls(self) -> list[_Call]:
        distinct: dict[object, _Call] = {}
        for at, call in enumerate(self._calls):
            distinct.setdefault((call.id, call.name, call.args) if call.id else at, call)
        return list(distinct.values())


def _string(value: Json) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("expected a string")
    return value or ""


def _arguments(text: str) -> JsonObject | None:
    try:
        value = to_json(loads(text.strip() or "null"))
    except ValueError:
        return None
    return {} if value is None else value if isinstance(value, dict) else None
