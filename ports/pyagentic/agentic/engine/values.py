"""JSON values: the only kind of data on a log or across a boundary."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import math
import uuid
from collections.abc import Mapping
from typing import Any

import orjson

Json = Any
JsonObject = dict[str, Any]

MAX_DEPTH = 64

_RENDERER = json.JSONEncoder(ensure_ascii=False)

# orjson reads an integer beyond 64 bits as a float, so text that may hold one goes to the standard parser.
# It is found by shape, which is ten times quicker than a regex and passes over the digits in a hash.
_SHAPES = bytes.maketrans(b"123456789:[,- \t\r\n", b"0" * 9 + b":" * 8)
_LONG_NUMBER = b":" + b"0" * 19


class NotJson(ValueError):
    """A value that cannot go on the log. The message completes a sentence about it: "is nested ..."."""


def dumps(value: Json) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates are escaped, and integers may have any size."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value, separators=(",", ":"), allow_nan=False).encode("ascii")


def loads(data: bytes | str) -> Json:
    """The inverse of `dumps`. Raises `ValueError` for anything but JSON, `NaN` included."""
    if isinstance(data, str):
        data = data.encode("utf-8", "surrogatepass")
    if _LONG_NUMBER not in (b":" + data).translate(_SHAPES):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass  # orjson also refuses lone surrogates
    try:
        # Given bytes, the standard parser would also take a byte order mark, or UTF-16.
        return json.loads(data.decode("utf-8", "surrogatepass"), parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise NotJson("is nested too deeply") from None


def render(value: Json) -> str:
    """A value as it appears in a reply or a prompt: a string as it is, anything else as JSON."""
    return value if isinstance(value, str) else _RENDERER.encode(value)


def copy(value: Json) -> Json:
    """A copy that shares no container with `value`."""
    if isinstance(value, dict):
        return {key: copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [copy(item) for item in value]
    return value


def same(left: Json, right: Json) -> bool:
    """JSON equality: key order is ignored, `1` equals `1.0`, and `true` does not equal `1`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def to_json(value: object, max_bytes: int | None = None, max_depth: int = MAX_DEPTH) -> Json:
    """A fresh JSON copy of a user's value, so that a first run sees what a replay will. Raises `NotJson`."""
    converted = _convert(value, max_depth, max_depth)
    try:
        size = len(dumps(converted))
    except ValueError as error:  # an integer with more digits than Python will print
        raise NotJson("holds a number that is too long") from error
    if max_bytes is not None and size > max_bytes:
        raise NotJson(f"is larger than the limit of {max_bytes} bytes")
    return converted


def _convert(value: object, room: int, max_depth: int) -> Json:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, enum.Enum):
        return _convert(value.value, room, max_depth)
    if isinstance(value, float):
        return _finite(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str | decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if room == 0:
        raise NotJson(f"is nested deeper than the limit of {max_depth} levels")
    if isinstance(value, list | tuple):
        return [_convert(item, room - 1, max_depth) for item in value]
    return {_key(key): _convert(item, room - 1, max_depth) for key, item in _fields(value).items()}


def _fields(value: object) -> Mapping[Any, object]:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise NotJson(f"holds a value of type {type(value).__name__}, which is not JSON")


def _key(key: object) -> str:
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise NotJson(f"has a key of type {type(key).__name__}, which is not JSON")
    return str(key.value if isinstance(key, enum.Enum) else key)


def _finite(number: str | float) -> float:
    value = float(number)
    if not math.isfinite(value):
        raise NotJson("holds NaN or an infinity, which is not JSON")
    return value
