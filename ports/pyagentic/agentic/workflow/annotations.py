"""What a type annotation means in JSON: its schema, and how to turn a JSON value into that type."""

from __future__ import annotations

import dataclasses
import datetime
import sys
import types
import typing
from collections import abc
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, Union

Schema = dict[str, Any]
Convert = Callable[[Any], Any]


class Meaning(NamedTuple):
    schema: Schema
    #: None where the JSON value already is of the type.
    convert: Convert | None = None

    def apply(self, value: Any) -> Any:
        return value if self.convert is None or value is None else self.convert(value)


_SCALARS: dict[Any, str] = {str: "string", float: "number", bool: "boolean", type(None): "null"}
# Types written as text, by qualified name so that their modules need not be imported here.
_FORMATS = {
    "datetime.datetime": "date-time",
    "datetime.date": "date",
    "datetime.time": "time",
    "uuid.UUID": "uuid",
}


def meaning_of(annotation: Any, enclosing: tuple[Any, ...] = ()) -> Meaning:
    """An annotation that JSON cannot express accepts any value."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        inner = meaning_of(arguments[0], enclosing)
        texts = [note for note in arguments[1:] if isinstance(note, str)]
        return Meaning({**inner.schema, "description": texts[0]}, inner.convert) if texts else inner
    if origin is Literal:
        return Meaning(_choices(list(arguments)))
    if origin in (Union, types.UnionType):
        return _union([meaning_of(member, enclosing) for member in arguments])
    if getattr(origin, "_name", None) in ("Required", "NotRequired"):
        return meaning_of(arguments[0], enclosing)
    if hasattr(annotation, "__supertype__"):
        return meaning_of(annotation.__supertype__, enclosing)
    kind = origin or annotation
    if not isinstance(kind, type) or kind in enclosing:
        return Meaning({})
    return _scalar(kind) or _record(kind, (*enclosing, kind)) or _collection(kind, arguments, enclosing)


def hints_of(owner: Any) -> dict[str, Any]:
    """Annotations by name. One that cannot be resolved is left out without costing the others."""
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except (NameError, TypeError, AttributeError, SyntaxError):
        scope = getattr(owner, "__globals__", None) or vars(sys.modules.get(owner.__module__, typing))
    hints = {}
    for name, annotation in getattr(owner, "__annotations__", {}).items():
        alone = types.SimpleNamespace(__annotations__={name: annotation})
        try:
            hints.update(typing.get_type_hints(alone, scope, include_extras=True))
        except (NameError, TypeError, AttributeError, SyntaxError):
            continue
    return hints


def _choices(values: list[Any]) -> Schema:
    values = [value.value if isinstance(value, Enum) else value for value in values]
    return {"type": "string", "enum": values} if all(type(v) is str for v in values) else {"enum": values}


def _scalar(kind: type[Any]) -> Meaning | None:
    name = f"{kind.__module__}.{kind.__name__}"
    if kind in _SCALARS:
        return Meaning({"type": _SCALARS[kind]})
    if kind is int:
        return Meaning({"type": "integer"}, _whole)
    if issubclass(kind, Enum):
        return Meaning(_choices(list(kind)), kind)
    if name in _FORMATS:
        return Meaning({"type": "string", "format": _FORMATS[name]}, lambda value: _from_text(kind, value))
    if name == "decimal.Decimal":
        return Meaning({"type": ["number", "string"]}, lambda value: kind(str(value)))
    if kind.__module__.startswith("pathlib"):
        return Meaning({"type": "string"}, kind)
    return None


def _whole(value: Any) -> Any:
    """JSON Schema counts 2.0 as an integer, and models write it."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _from_text(kind: Any, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Before Python 3.11, fromisoformat does not know Z.
    return (
        kind.fromisoformat(value.replace("Z", "+00:00"))
        if kind.__module__ == datetime.__name__
        else kind(value)
    )


def _record(kind: type[Any], enclosing: tuple[Any, ...]) -> Meaning | None:
    build: Callable[..., Any] = kind
    if hasattr(kind, "model_fields") and hasattr(kind, "model_validate"):
        hints = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
        required = [field.alias or name for name, field in kind.model_fields.items() if field.is_required()]
    elif dataclasses.is_dataclass(kind):
        fields, known = [field for field in dataclasses.fields(kind) if field.init], hints_of(kind)
        hints = {field.name: known.get(field.name) for field in fields}
        required = [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]
    elif hasattr(kind, "__required_keys__"):
        hints = hints_of(kind)
        required = [name for name in hints if name in kind.__required_keys__]
    else:
        return None
    members = {name: meaning_of(hint, enclosing) for name, hint in hints.items()}

    def convert(value: Any) -> Any:
        return build(**convert_members(members, value)) if isinstance(value, dict) else value

    return Meaning(object_schema(members, required), convert)


def object_schema(members: dict[str, Meaning], required: list[str]) -> Schema:
    properties = {name: member.schema for name, member in members.items()}
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def convert_members(members: dict[str, Meaning], values: dict[str, Any]) -> dict[str, Any]:
    return {name: members[name].apply(value) if name in members else value for name, value in values.items()}


def _collection(kind: type[Any], arguments: tuple[Any, ...], enclosing: tuple[Any, ...]) -> Meaning:
    members = [meaning_of(argument, enclosing) for argument in arguments if argument is not ...]
    item = members[-1] if members else Meaning({})
    if issubclass(kind, abc.Mapping):
        schema: Schema = {"type": "object", **({"additionalProperties": item.schema} if item.schema else {})}
        return Meaning(schema, item.convert and (lambda value: {k: item.apply(v) for k, v in value.items()}))
    if kind is tuple and members and ... not in arguments:
        size = {"minItems": len(members), "maxItems": len(members)}
        schema = {"type": "array", "prefixItems": [member.schema for member in members], **size}
        return Meaning(schema, lambda value: tuple(map(Meaning.apply, members, value)))
    schema = {"type": "array", "items": item.schema}
    if kind in (tuple, set, frozenset):
        return Meaning(schema, lambda value: kind(map(item.apply, value)))
    if kind in (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable):
        return Meaning(schema, item.convert and (lambda value: list(map(item.apply, value))))
    return Meaning({})


def _union(members: list[Meaning]) -> Meaning:
    if not all(member.schema for member in members):
        return Meaning({})
    # With one member besides None there is no doubt which type is meant; with more, the value stays JSON.
    present = [member for member in members if member.schema != {"type": "null"}]
    return Meaning({"anyOf": [m.schema for m in members]}, present[0].convert if len(present) == 1 else None)
