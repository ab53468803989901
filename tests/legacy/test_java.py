"""`_to_java()` gives live Java objects."""

import datetime
import json

import pytest

import agentic_flink as af
from agentic.errors import JarNotFoundError
from tests.support.services import require


@pytest.fixture(autouse=True)
def jvm():
    try:
        af.start_jvm()
    except JarNotFoundError as error:
        require(None, str(error))


def java_map(**values):
    return af.jclass("java.util.HashMap")(values)


def test_an_agent_is_a_java_agent_with_its_workflow(builder):
    agent = (
        builder.with_name("Calc")
        .with_tools(af.tool(name="noop")(lambda: None))
        .with_max_iterations(2)
        .build()
    )
    java = agent._to_java()
    assert isinstance(java, af.jclass("org.agentic.flink.dsl.Agent")) and java is agent.java
    assert (java.getAgentId(), java.getAgentName(), java.getSystemPrompt()) == (
        "calc-bot",
        "Calc",
        "You add.",
    )
    assert (java.getMaxIterations(), java.getTemperature(), set(java.getAllowedTools())) == (2, 0.7, {"noop"})
    assert json.loads(java.getWorkflow()) == agent.to_spec().document


def test_a_tool_is_still_a_function_and_in_java_an_executor():
    @af.tool
    async def describe(day: datetime.date, tags: list) -> dict:
        """Describe a day."""
        return {"year": day.year, "tags": tags}

    executor = describe._to_java()
    assert isinstance(executor, af.jclass("org.agentic.flink.tools.ToolExecutor"))
    assert (executor.getToolId(), executor.getDescription()) == ("describe", "Describe a day.")
    result = executor.execute(
        java_map(day="2031-02-03", tags=af.jclass("java.util.ArrayList")(["é", True, 1.5]))
    ).get()
    assert (result["year"], list(result["tags"])) == (2031, ["é", True, 1.5])
    assert af.tool(name="double")(lambda n: 2 * n)(21) == 42


@pytest.mark.parametrize(("arguments", "cause"), [({"b": 0}, "ZeroDivisionError"), ({"c": 1}, "TypeError")])
def test_a_tool_that_raises_gives_a_failed_future_with_its_traceback(arguments, cause):
    future = af.tool(lambda b: 1 / b)._to_java().execute(java_map(**arguments))
    assert future.isCompletedExceptionally()
    with pytest.raises(af.jclass("java.util.concurrent.ExecutionException"), match=f"(?s)Traceback.*{cause}"):
        future.get()


def test_the_other_wrappers_carry_their_values():
    setup = af.ChatSetup("small", stop_sequences=["END"], seed=7)._to_java()
    assert (setup.model(), setup.maxResponseTokens(), list(setup.stopSequences()), setup.seed()) == (
        "small",
        1000,
        ["END"],
        7,
    )
    assert af.ChatSetup("small", temperature=0)._to_java().seed() is None
    assert af.ChatMessage("USER", "hi")._to_java().role() == "user"
    assert "key-1234" not in str(af.langchain4j_openai("key-1234")._to_java())
    assert list(af.Skill("sums", tools=["add"])._to_java().tools()) == ["add"]
    assert list(af.mcp_stdio("files", "serve", "--all")._to_java().command()) == ["serve", "--all"]
    assert af.mcp_http("files", "http://localhost/mcp")._to_java().url() == "http://localhost/mcp"


def test_java_can_call_a_listener():
    class Listener(af.PyAgentEventListener):
        def on_tool_call_end(self, *arguments):
            heard.append(arguments)

    heard = []
    java = Listener()._to_java()
    java.onAgentStart("a")
    java.onToolCallEnd("a", "add", "c-1", True, 5)
    assert heard == [("a", "add", "c-1", True, 5)]
