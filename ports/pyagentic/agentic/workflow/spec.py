"""A checked workflow, and the ways to get one."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from agentic.errors import ValidationError
from agentic.turn import Turn, new_id
from agentic.workflow.prepare import Prepared, prepare, prepare_file
from agentic.workflow.tree import Tree

DEFAULT_RUNTIME = "local"


class AgentSpec:
    """A valid workflow that any runtime can deploy.

    `document` is plain JSON that needs no other workflow or skill file, and `functions` holds the Python
    function of each `kind: function` tool. `notes` names the settings that another setting switches off.
    """

    #: Called with each result that a built-in runtime returns for this workflow.
    observer: Callable[[dict[str, Any]], None] | None = None

    def __init__(self, document: Mapping[str, Any], tools: Mapping[str, Any] | None = None) -> None:
        self._adopt(prepare(Tree(document), tools))

    def _adopt(self, prepared: Prepared) -> AgentSpec:
        self.document, self.functions, self.notes = prepared
        return self

    @classmethod
    def of(cls, spec: AgentSpec | Mapping[str, Any]) -> AgentSpec:
        """What `deploy` makes of its argument: a spec as it is, or a mapping once it is checked."""
        if isinstance(spec, AgentSpec):
            return spec
        if isinstance(spec, Mapping):
            return cls(spec)
        hint = "; read a file with load(path)" if isinstance(spec, str | os.PathLike) else ""
        hint = "; call .build() on it" if hasattr(spec, "build") else hint
        raise ValidationError(f"expected an AgentSpec or a workflow mapping, got {type(spec).__name__}{hint}")

    @property
    def id(self) -> str:
        return str(self.document["agent"].get("id", "agent"))

    @property
    def default_runtime(self) -> str:
        return str(self.document.get("backend", DEFAULT_RUNTIME))

    def run(
        self,
        text: str = "",
        runtime: str | None = None,
        *,
        conversation_id: str | None = None,
        turn_id: str | None = None,
        user_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        signal: Mapping[str, Any] | None = None,
        principal: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Run one turn on a fresh runtime, made with `options`, and close it. Ids left out are invented."""
        from agentic.runtime import get_runtime

        conversation_id = new_id("c") if conversation_id is None else conversation_id
        turn_id = new_id("t") if turn_id is None else turn_id
        with get_runtime(runtime or self.default_runtime, **options) as live:
            live.deploy(self)
            return live.submit(Turn(conversation_id, turn_id, text, user_id, metadata, signal, principal))

    def __repr__(self) -> str:
        return f"<AgentSpec {self.id}: paths {', '.join(self.document['agent']['paths'])}>"


def load(
    path: str | os.PathLike[str] | Mapping[str, Any], tools: Mapping[str, Any] | None = None
) -> AgentSpec:
    """Read a YAML or JSON workflow, binding `tools` by id to its `kind: function` tools.

    Raises `ValidationError` with every problem in the file.
    """
    if isinstance(path, Mapping):
        return AgentSpec(path, tools)
    if not isinstance(path, str | os.PathLike):
        raise ValidationError(f"load() takes the path of a workflow file, got {type(path).__name__}")
    return AgentSpec.__new__(AgentSpec)._adopt(prepare_file(os.fspath(path), tools))
