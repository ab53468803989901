"""JSON Schema checks, with a message that does not depend on the validating library."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from agentic.engine.text import Regex
from agentic.engine.values import Json, JsonObject, loads, render, to_json


class Schema:
    """A draft 2020-12 schema. It resolves no reference outside itself, and `pattern` is RE2."""

    __slots__ = ("_validator", "document")

    def __init__(self, document: JsonObject) -> None:
        from referencing import Registry

        self.document = document
        self._validator = _validator_class()(document, registry=Registry())

    def fault(self, value: Json) -> str | None:
        """What is wrong with `value`, or None. Of several faults, the first by location and keyword."""
        faults = [
            (_pointer(error.absolute_path), error.validator or "false", error.validator_value)
            for error in self._validator.iter_errors(value)
        ]
        if not faults:
            return None
        pointer, keyword, expected = min(faults, key=lambda fault: fault[:2])
        return f"{pointer or 'the value'} does not satisfy {render({keyword: expected})}"

    def fault_in_text(self, text: str) -> str | None:
        try:
            value = to_json(loads(text))
        except ValueError:
            return "the text is not JSON"
        return self.fault(value)


def _pointer(path: Any) -> str:
    return "".join(f"/{part}" for part in path)


@cache
def _validator_class() -> Any:
    import jsonschema

    compiled = cache(Regex)

    def pattern(validator: Any, source: str, value: Json, schema: JsonObject) -> Iterator[Any]:
        if isinstance(value, str) and not compiled(source).found_in(value):
            yield jsonschema.ValidationError("no match")

    extend: Any = jsonschema.validators.extend
    return extend(jsonschema.Draft202012Validator, {"pattern": pattern})
