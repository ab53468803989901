"""Checks a document against `workflow.schema.json`.

That schema keeps to the few keywords read here. Walking it directly words each fault for a person, and
spares every start the import of `jsonschema`. A test holds the two to the same verdicts.
"""

from __future__ import annotations

import functools
import json
import os
import re
from typing import Any

from agentic.workflow.problems import Problems, closest, shown, suggestion
from agentic.workflow.tree import Key

SCHEMA_FILE = os.path.join(os.path.dirname(__file__), "workflow.schema.json")

#: Stands in for a value that is wrong. It is left out, so later checks can trust every type.
_WRONG = object()

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
}

Schema = dict[str, Any]


@functools.cache
def schema() -> Schema:
    with open(SCHEMA_FILE, encoding="utf-8") as file:
        loaded: Schema = json.load(file)
    return loaded


def well_shaped(document: Any, problems: Problems, part: str | None = None) -> dict[str, Any]:
    """The document with its keywords as text, and without the values that were reported as wrong."""
    checked = _check(document, schema()["$defs"][part] if part else schema(), (), problems)
    return {} if checked is _WRONG else checked


def _resolve(rule: Schema) -> Schema:
    return schema()["$defs"][rule["$ref"].rpartition("/")[2]] if "$ref" in rule else rule


def _check(value: Any, rule: Schema, key: Key, problems: Problems) -> Any:
    rule = _resolve(rule)
    value = _as_meant(value, rule, key, problems)
    fault = _type_fault(value, rule, key) or _value_fault(value, rule, key)
    if fault:
        problems.add(key, fault)
        if key[-1:] in (("id",), ("name",)) and isinstance(value, str):
            problems.refused_names.add(value)
        return _WRONG
    if isinstance(value, dict):
        return _check_mapping(value, rule, key, problems)
    if isinstance(value, list) and "items" in rule:
        items = [_check(item, rule["items"], (*key, at), problems) for at, item in enumerate(value)]
        # A blank keeps the later items at their index; its key has a fault, so it gets no second one.
        return [_blank(rule["items"]) if item is _WRONG else item for item in items]
    return value


def _blank(rule: Schema) -> Any:
    rule = _resolve(rule)
    return {"object": {}, "array": []}.get(str(rule.get("type")), "")


def _as_meant(value: Any, rule: Schema, key: Key, problems: Problems) -> Any:
    if rule.get("title") == "a word" and isinstance(value, int | float):
        mark = problems.tree.mark(key)
        return mark.spelling if mark and mark.spelling else json.dumps(value)
    if rule.get("type") == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _type_fault(value: Any, rule: Schema, key: Key) -> str | None:
    wanted = rule.get("type")
    if wanted is None:
        return None
    allowed, actual = [wanted] if isinstance(wanted, str) else wanted, _TYPES.get(type(value))
    if actual in allowed or (actual == "integer" and "number" in allowed):
        return None
    expected = rule.get("title") or " or ".join(_WORDS[name] for name in allowed)
    if value is None:
        return f"expected {expected}, got nothing" + (
            "; write {} if it is empty" if wanted == "object" else ""
        )
    fault = f"expected {expected}, got {shown(value, key)}"
    if wanted == "array" and isinstance(value, str | dict):
        return f"{fault}; put it in [ ] or start it with a dash"
    return f"{fault}; quote it" if wanted == "string" and isinstance(value, int | float) else fault


def _value_fault(value: Any, rule: Schema, key: Key) -> str | None:
    if "enum" in rule and value not in rule["enum"]:
        word = value if isinstance(value, str) else ""
        return f"{shown(value, key)} is not a choice{suggestion(word, rule['enum'], 'choices')}"
    if isinstance(value, str):
        # Python's `$` also matches before a final newline.
        if "pattern" in rule and (value.endswith("\n") or not re.search(rule["pattern"], value)):
            return f"expected {rule['title']}, got {shown(value, key)}"
    elif isinstance(value, int | float):
        if value < rule.get("minimum", value):
            return f"must be at least {rule['minimum']}, got {shown(value)}"
        if value > rule.get("maximum", value):
            return f"must be at most {rule['maximum']}, got {shown(value)}"
        if "exclusiveMinimum" in rule and value <= rule["exclusiveMinimum"]:
            return f"must be more than {rule['exclusiveMinimum']}, got {shown(value)}"
    elif not value and (rule.get("minItems") or rule.get("minProperties")):
        return "must not be empty"
    return None


def _check_mapping(mapping: dict[str, Any], rule: Schema, key: Key, problems: Problems) -> dict[str, Any]:
    known, others = rule.get("properties", {}), rule.get("additionalProperties", {})
    checked: dict[str, Any] = {}
    for name, value in mapping.items():
        at = (*key, name)
        if "propertyNames" in rule and (fault := _value_fault(name, _resolve(rule["propertyNames"]), at)):
            problems.add_all(at, [fault])
        if name in known:
            checked[name] = _check(value, known[name], at, problems)
        elif "patternProperties" in rule and name.startswith("x-"):
            checked[name] = value
            _check_extension(name, known, at, problems)
        elif others is False:
            problems.add(at, f"unknown key{suggestion(name, known, 'keys here')}")
            if (meant := closest(name, known)) and meant not in mapping:
                problems.excuse((*key, meant))
        else:
            item = _check(value, others, at, problems) if others else value
            checked[name] = _blank(others) if item is _WRONG else item
    for name in rule.get("required", ()):
        if name not in mapping:
            problems.add((*key, name), "this key is required")
    return {name: value for name, value in checked.items() if value is not _WRONG}


def _check_extension(name: str, known: Schema, key: Key, problems: Problems) -> None:
    """Any `x-` key is the user's own, but one slip in `x-suspend-until` would silently skip an approval."""
    ours = [word for word in known if word.startswith("x-")]
    if ours and (meant := closest(name, ours, cutoff=0.85)):
        problems.add(key, f"unknown key; did you mean {meant}?")
