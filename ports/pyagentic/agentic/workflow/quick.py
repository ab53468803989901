"""An agent in one call: a model, some tools and a prompt."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from agentic.errors import ValidationError
from agentic.workflow.builder import Agent
from agentic.workflow.spec import AgentSpec


def quick_agent(
    model: str | Mapping[str, Any],
    tools: Iterable[Any] | Mapping[str, Any] = (),
    prompt: str | None = None,
    *,
    id: str = "assistant",
    approve: Iterable[str] = (),
    effects: Mapping[str, str] | None = None,
    **path: Any,
) -> AgentSpec:
    """A workflow with one `llm` path, `main`, that may call every tool given.

    `model` is `"provider:model"`, such as `"ollama:qwen2.5:3b"`, or a whole `llm` block. A tool is a
    function, a LangChain tool, or an `AgentSpec` to use as a sub-agent; pass a mapping to choose their
    names. The tools named in `approve` wait for a person, and `effects` gives a tool's `effect` by its
    name. Other keywords are settings of the path, such as `todos` or `output_schema`.
    """
    named = list(tools.items()) if isinstance(tools, Mapping) else [(_name(tool), tool) for tool in tools]
    names, effects = [name for name, _ in named], effects or {}
    if strays := [name for name in effects if name not in names]:
        raise ValidationError(*(f"effects: there is no tool {name!r}" for name in strays))
    agent = Agent(id).configure(llm=_llm(model)).path("main", brain="llm", prompt=prompt, tools=names, **path)
    for name, tool in named:
        add = agent.peer if isinstance(tool, AgentSpec) else agent.use_tool
        add(name, tool, effect=effects.get(name))
    if approve := [approve] if isinstance(approve, str) else list(approve):
        agent.policies(tool_approval={"tools": approve})
    return agent.build()


def _llm(model: str | Mapping[str, Any]) -> Any:
    if not isinstance(model, str):
        return model
    provider, _, name = model.partition(":")
    if not provider or not name:
        raise ValidationError(f"model: expected provider:model, such as ollama:qwen2.5:3b, got {model!r}")
    return {"provider": provider, "model": name}


def _name(tool: Any) -> str:
    name = tool.id if isinstance(tool, AgentSpec) else getattr(tool, "name", getattr(tool, "__name__", None))
    if not isinstance(name, str) or name == "<lambda>":
        raise ValidationError(f"tools: {tool!r} has no name; pass the tools as a mapping of name to function")
    return name
