"""Fixture files, and the expectations in them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentic.engine.values import Json, JsonObject, same
from agentic.errors import ValidationError
from agentic.workflow import files

_TURN_KEYS = ("conversation_id", "turn_id", "text", "user_id", "metadata", "signal", "principal")
_ACTIONS = ("restart_runtime", "advance_time_ms", "concurrent_with", "crash_at")
_EQUAL = ("status", "path", "reply", "turn_id", "conversation_id")


@dataclass(frozen=True)
class Fixture:
    path: Path
    id: str
    requires: list[str]
    workflow: JsonObject
    turns: list[JsonObject]
    expect: list[JsonObject]

    @property
    def suite(self) -> str:
        """`core`, `recovery`, `policy` or `strict`: the name of its folder."""
        return self.path.resolve().parent.name

    @staticmethod
    def read(path: Path) -> Fixture:
        data = _read(path)
        missing = [key for key in ("id", "turns") if key not in data]
        missing += [] if "workflow" in data or "workflow_ref" in data else ["workflow"]
        if missing:
            raise ValidationError(f"{path}: not a fixture: it has no {', '.join(missing)}")
        if unknown := [key for turn in data["turns"] for key in turn if key not in _TURN_KEYS + _ACTIONS]:
            raise ValidationError(f"{path}: a turn has the unknown key {unknown[0]}")
        workflow = data["workflow"] if "workflow" in data else _read(path.parent / data["workflow_ref"])
        if path.resolve().parent.name == "strict":
            workflow = {**workflow, "policies": {**(workflow.get("policies") or {}), "strict": True}}
        requires, expect = data.get("requires", []), data.get("expect", [])
        return Fixture(path, data["id"], requires, workflow, data["turns"], expect)

    def workflow_at(self, http_url: str) -> JsonObject:
        workflow: JsonObject = _replaced(self.workflow, "{{http}}", http_url)
        return workflow


def discover(paths: Iterable[str | os.PathLike[str]]) -> list[Fixture]:
    """The fixtures in these files and folders. In a folder, YAML with no `turns` is taken for a workflow."""
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            inside = sorted(file for file in path.rglob("*") if file.suffix in (".yaml", ".yml"))
            found += [file for file in inside if "turns" in _read(file)]
        else:
            found.append(path)
    return [Fixture.read(path) for path in found]


def delivery_of(turn: JsonObject) -> JsonObject:
    return {key: turn[key] for key in _TURN_KEYS if key in turn}


def _read(path: Path) -> JsonObject:
    data = files.parse(files.read_text(str(path)), str(path)).root
    if not isinstance(data, dict):
        raise ValidationError(f"{path}: expected a mapping")
    return data


def _replaced(value: Json, old: str, new: str) -> Json:
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def mismatches(expected: Mapping[str, Any], result: JsonObject) -> Iterator[str]:
    """A line for each key of the expectation that the result does not meet."""
    for key, wanted in expected.items():
        met, found = _check(key, wanted, result)
        if not met:
            yield f"{key}: expected {wanted!r}, got {found!r}"


def _check(key: str, wanted: Json, result: JsonObject) -> tuple[bool, Json]:
    """Whether the key holds, and the part of the result that it is about."""
    events, reply, calls = result["events"], result.get("reply"), result.get("tool_calls", [])
    types = [event["type"] for event in events]
    match key:
        case _ if key in _EQUAL:
            return same(wanted, result.get(key)), result.get(key)
        case "status_any":
            return result["status"] in wanted, result["status"]
        case "error_class":
            return (result.get("error") or {}).get("class") == wanted, result.get("error")
        case "reply_matches":
            return reply is not None and re.search(wanted, reply) is not None, reply
        case "tool_calls":
            return len(calls) == len(wanted) and all(map(_is_call, wanted, calls)), calls
        case "events":
            return types == wanted, types
        case "events_include":
            rest = iter(types)
            return all(type_ in rest for type_ in wanted), types
        case "events_exclude":
            return set(wanted).isdisjoint(types), types
        case "event_fields":
            return all(field in event for event in events for field in wanted), events
        case "event_payloads":
            payloads = [_payload(events, each["type"], each.get("occurrence", 1)) for each in wanted]
            return all(map(_includes, payloads, (each["payload"] for each in wanted))), payloads
        case "state_includes":
            return _includes(result.get("state", {}), wanted), result.get("state")
    return False, "no such kind of expectation"


def _is_call(wanted: JsonObject, call: JsonObject) -> bool:
    call = {"attempt": 1, **call, "failed": call.get("error") is not None}
    return all(key in call and same(value, call[key]) for key, value in {"failed": False, **wanted}.items())


def _payload(events: list[JsonObject], type_: str, occurrence: int) -> JsonObject | None:
    payloads = [event.get("payload", {}) for event in events if event["type"] == type_]
    return payloads[occurrence - 1] if occurrence <= len(payloads) else None


def _includes(whole: Json, part: Json) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _includes(whole[key], value) for key, value in part.items())
    return same(whole, part)
