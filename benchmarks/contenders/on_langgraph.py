"""The workload on LangGraph.

`langgraph` saves a checkpoint after every step, which is what lets it resume a turn; `langgraph-exit`
saves only when the turn ends. With an instant tool, calling `invoke` in a loop is faster than overlapping
conversations with `ainvoke`, so only the slow tool goes through the event loop.
"""

from __future__ import annotations

import asyncio
import operator
import sqlite3
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, StateGraph

from benchmarks.contenders.overlap import HttpTool, overlap
from benchmarks.workload import CHARGE, Turn, calls_tool, path_for, reply_to


class State(TypedDict, total=False):
    turn_id: str
    text: str
    path: str | None
    transcript: Annotated[list[str], operator.add]
    replies: Annotated[dict[str, str | None], operator.or_]


def route(state: State) -> State:
    if state["turn_id"] in state["replies"]:
        return {"path": None}
    path = path_for(state["text"])
    return {"path": path} if path else {"path": None, "replies": {state["turn_id"]: None}}


def after_route(state: State) -> str:
    return "respond" if state["path"] else END


def record(state: State, charge: object) -> State:
    reply = reply_to(state["text"], str(state["path"]), charge)
    return {"transcript": [state["text"], reply], "replies": {state["turn_id"]: reply}}


def respond(state: State) -> State:
    return record(state, CHARGE if calls_tool(state["text"]) else None)


def instant_nodes() -> tuple[Any, Any, Any]:
    return route, after_route, respond


def waiting_nodes(tool: HttpTool) -> tuple[Any, Any, Any]:
    """All coroutines, because `ainvoke` would send each plain function to a thread."""

    async def aroute(state: State) -> State:
        return route(state)

    async def aafter_route(state: State) -> str:
        return after_route(state)

    async def arespond(state: State) -> State:
        return record(state, await tool() if calls_tool(state["text"]) else None)

    return aroute, aafter_route, arespond


def saver_in(store_dir: str | None) -> Any:
    if store_dir is None:
        return InMemorySaver()
    from langgraph.checkpoint.sqlite import SqliteSaver

    return SqliteSaver(sqlite3.connect(f"{store_dir}/langgraph.db", check_same_thread=False))


class Support:
    def __init__(self, name: str, store_dir: str | None, tool_url: str | None) -> None:
        self._durability: Any = "exit" if name.endswith("-exit") else "sync"
        self._tool = HttpTool(tool_url) if tool_url else None
        self._loop = asyncio.new_event_loop()
        first, branch, second = waiting_nodes(self._tool) if self._tool else instant_nodes()
        graph = StateGraph(State).add_node("route", first).add_node("respond", second)
        graph.set_entry_point("route").add_conditional_edges("route", branch, ["respond", END])
        self._graph: Any = graph.compile(checkpointer=saver_in(store_dir))

    def _arguments(self, turn: Turn) -> dict[str, Any]:
        return {
            "input": {"turn_id": turn["turn_id"], "text": turn["text"]},
            "config": {"configurable": {"thread_id": turn["conversation_id"]}},
            "durability": self._durability,
        }

    def submit(self, turn: Turn) -> str | None:
        state: State = self._graph.invoke(**self._arguments(turn))
        return state["replies"][turn["turn_id"]]

    async def _asubmit(self, turn: Turn) -> str | None:
        state: State = await self._graph.ainvoke(**self._arguments(turn))
        return state["replies"][turn["turn_id"]]

    def submit_many(self, turns: Sequence[Turn]) -> list[str | None]:
        if self._tool:
            return self._loop.run_until_complete(overlap(turns, self._asubmit))
        return [self.submit(turn) for turn in turns]

    def close(self) -> None:
        if self._tool:
            self._loop.run_until_complete(self._tool.close())
        self._loop.close()
