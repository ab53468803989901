"""What a model is told about the tool kinds that `java/knowledge` provides."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

KINDS = ("inference", "web_fetch", "web_links")

# For each kind or task: its description and its arguments, which are all text.
_TOOLS = {
    "classifier": ("Label a text.", ["text"]),
    "scorer": ("Score how well a text answers a query.", ["query", "text"]),
    "web_fetch": ("Read the text of a web page.", ["url"]),
    "web_links": ("List the links on a web page.", ["url"]),
}


def with_defaults(tool: Mapping[str, Any]) -> dict[str, Any]:
    is_model = tool["kind"] == "inference"
    description, names = _TOOLS[tool.get("task", "classifier") if is_model else tool["kind"]]
    properties = {name: {"type": "string"} for name in names}
    parameters = {"type": "object", "properties": properties, "required": list(names)}
    return {"description": description, "parameters": parameters, "effect": "read", **tool}
