"""LangChain tools and LangGraph graphs as an agent's tools."""

import sqlite3
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import InjectedToolCallId, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from agentic import Agent
from agentic.errors import ValidationError
from tests.support.runtimes import ENGINES, on, turn

pytestmark = on(*ENGINES)


class Weather(TypedDict):
    city: str
    forecast: str


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
async def whose(config: RunnableConfig) -> str:
    """Name the conversation."""
    return config["configurable"]["thread_id"]


def graph(state, node, **options):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile(**options)


def called_by_a_model(given, **args):
    script = [{"tool": "it", "args": args}, {"text": "done"}]
    return Agent("a").llm("stub", script=script).path("main", brain="llm").use_tool("it", given).build()


def triggered(given):
    return Agent("a").path("main", tool_triggers={"go": "it"}).use_tool("it", given).build()


def outcome(runtime, *arguments):
    [call] = runtime.submit(turn(*arguments))["tool_calls"]
    return call.get("result", call.get("error"))


def test_a_tool_brings_its_schema_and_description(deploy):
    spec = called_by_a_model(add, a=2, b=40)
    [described] = spec.document["tools"]
    assert (described["description"], described["parameters"]["required"]) == ("Add two numbers.", ["a", "b"])
    assert outcome(deploy(spec), "t1") == 42


@pytest.mark.parametrize(
    ("given", "expected"),
    [(whose, "c1"), (Tool(name="upper", func=str.upper, description="Shout."), "GO ON")],
    ids=["async", "one string"],
)
def test_a_keyword_can_trigger_a_tool_that_takes_no_user(deploy, given, expected):
    assert outcome(deploy(triggered(given)), "t1", "go on") == expected


def test_a_graph_takes_some_of_its_state_and_returns_all_of_it(deploy):
    async def forecast(state):
        return {"forecast": f"rain in {state['city']}"}

    runtime = deploy(called_by_a_model(graph(Weather, forecast), city="Oslo"))
    assert outcome(runtime, "t1") == {"city": "Oslo", "forecast": "rain in Oslo"}


@pytest.mark.parametrize(
    "saver", [InMemorySaver, lambda: SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))]
)
def test_a_chat_graph_hears_the_user_and_remembers_each_conversation_apart(deploy, saver):
    def count(state):
        return {"messages": [("ai", f"{len(state['messages'])}: {state['messages'][-1].text}")]}

    runtime = deploy(triggered(graph(MessagesState, RunnableLambda(count), checkpointer=saver())))
    said = [outcome(runtime, *sent) for sent in [("t1", "go"), ("t2", "go on"), ("t1", "go", "c2")]]
    assert said == ["1: go", "3: go on", "1: go"]


def test_a_graph_of_blocking_nodes_serves_many_conversations_at_once(deploy):
    together = threading.Barrier(40, timeout=60)
    blocking = graph(Weather, lambda state: {"forecast": str(together.wait())})
    agent = Agent("a").path("main", tool_triggers={"go": "it"}).use_tool("it", blocking, timeout_ms=120_000)
    results = deploy(agent.build()).submit_many(turn("t1", "go", f"c{n}") for n in range(together.parties))
    assert {result["status"] for result in results} == {"completed"}


def test_a_chain_is_a_tool_too(deploy):
    chain = ChatPromptTemplate.from_template("Translate {word}") | FakeListChatModel(responses=["chat"])
    assert outcome(deploy(called_by_a_model(chain, word="cat")), "t1") == "chat"


def test_a_graph_that_interrupts_fails_the_call_and_does_not_pass_for_an_answer(deploy):
    runtime = deploy(triggered(graph(Weather, lambda state: interrupt("sure?"))))
    assert "interrupt()" in outcome(runtime, "t1", "go")


def test_a_graph_must_be_compiled():
    with pytest.raises(ValidationError, match=r"call \.compile\(\)"):
        triggered(StateGraph(Weather))


def test_the_library_imports_no_framework_until_it_is_given_one():
    script = "import sys, agentic, agentic.integrations; sys.exit(any('lang' in m[:4] for m in sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_tool_that_needs_injected_arguments_is_refused_by_name():
    @tool
    def hand_over(to: str, call_id: Annotated[str, InjectedToolCallId], runtime: ToolRuntime) -> str:
        """Needs a ToolNode."""
        return to

    with pytest.raises(ValidationError, match="only LangGraph can inject call_id, runtime;"):
        Agent("a").path("main").use_tool("hand_over", hand_over).build()
