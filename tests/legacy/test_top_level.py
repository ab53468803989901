"""`chat`, `bootstrap`, the quickstart, and an agent in a PyFlink stream."""

import json
import os
import subprocess
import sys

import pytest

import agentic_flink as af
from agentic.errors import AgenticError, CapabilityError, ValidationError
from agentic_flink.pyflink import Agent, build_plan, environment
from tests.support.model_server import Call, Refuse, Say
from tests.support.runtimes import on
from tests.support.services import ROOT


def test_building_an_agent_and_its_plan_starts_no_jvm():
    program = """
import sys, agentic_flink as af
def abs_of(n): return abs(n)
agent = af.Agent.builder().with_id("a").with_system_prompt("p").with_tools(af.tool(abs_of)).build()
assert af.pyflink.build_plan(agent)["agent"]["id"] == "a" and "jpype" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_chat_asks_once(server, provider):
    connection = (
        af.langchain4j_ollama(server.url)
        if provider == "ollama"
        else af.langchain4j_openai("k", f"{server.url}/v1")
    )
    messages = [
        af.ChatMessage("system", "Add."),
        af.ChatMessage("user", "2 + 40?"),
        af.ChatMessage("tool", "42", "c-1", "add"),
    ]
    server.script(Say("It is 42.", usage=(7, 3)), Say("It i", cut=True), Refuse(404, "no such model"))

    response = af.chat(connection, messages, af.ChatSetup("small"))
    assert (response.text, response.model, response.tokens_used, response.finish_reason) == (
        "It is 42.",
        "small",
        10,
        "stop",
    )
    assert [message["role"] for message in server.asked[0].messages] == ["user", "assistant", "tool"]
    assert af.chat(connection, messages, af.ChatSetup("small")).finish_reason == "length"
    with pytest.raises(AgenticError, match="no such model"):
        af.chat(connection, messages, af.ChatSetup("small"))


def test_an_unknown_role_is_refused_by_name():
    with pytest.raises(ValidationError, match="unknown role 'asistant'; did you mean assistant"):
        af.ChatMessage("asistant", "hi")


@pytest.fixture
def variables(monkeypatch):
    """Whatever a test sets is unset again."""
    for name in ("AGENTIC_FLINK_MODE", "DOTENV_SAMPLE"):
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)


@on("local-jvm", "flink-jvm")
def test_bootstrap_gives_the_runtime_of_the_mode(variables, tmp_path, runtime_name):
    mode = {"local-jvm": "inproc", "flink-jvm": "embedded"}[runtime_name]
    (tmp_path / ".env").write_text(
        f"# how to run\r\nexport AGENTIC_FLINK_MODE={mode} # here\r\nDOTENV_SAMPLE='a #1'", "utf-8-sig"
    )
    with af.bootstrap(dotenv_path=tmp_path / ".env") as runtime:
        runtime.deploy({"agent": {"paths": {"main": {}}}})
        assert runtime.submit({"conversation_id": "c", "turn_id": "t"})["status"] == "completed"
    assert (runtime.name, os.environ["DOTENV_SAMPLE"]) == (runtime_name, "a #1")


def test_an_argument_beats_the_environment_which_beats_the_file(variables, tmp_path):
    from agentic_flink.cluster import SessionRuntime

    assert af.bootstrap().name == "local-jvm"
    (tmp_path / ".env").write_text("AGENTIC_FLINK_MODE=embedded")
    os.environ["AGENTIC_FLINK_MODE"] = "session"
    assert isinstance(af.bootstrap(dotenv_path=tmp_path / ".env"), SessionRuntime)
    assert af.bootstrap(mode="inproc").name == "local-jvm"


def test_a_wrong_mode_or_file_is_named(variables, tmp_path):
    with pytest.raises(ValidationError, match="no mode 'embeded'; did you mean embedded"):
        af.bootstrap(mode="embeded")
    (tmp_path / ".env").write_text("\nKEY hunter2")
    with pytest.raises(ValidationError, match=r"\.env:2: expected NAME=VALUE$"):
        af.bootstrap(dotenv_path=tmp_path / ".env")


@on("local-jvm")
def test_the_quickstart_runs_a_whole_turn_with_no_server(runtime_name):
    done = subprocess.run(
        [sys.executable, "-m", "agentic_flink.examples.quickstart"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "add({'a': 2, 'b': 40}) -> 42" in done.stdout


def test_a_class_gives_the_same_plan_as_the_builder(builder, server):
    class Calculator(Agent):
        agent_id, system_prompt, max_iterations = "calc-bot", "You add.", 2
        chat_connection, chat_setup = af.langchain4j_ollama(server.url), af.ChatSetup("small")

    assert json.loads(json.dumps(build_plan(Calculator()))) == build_plan(
        builder.with_max_iterations(2).build()
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("guardrail", {"kind": "regex", "deny": ["x"]}, "did you mean guardrails?"),
        ("skill", af.Skill("s"), "did you mean skills?"),
        ("listener", af.PyAgentEventListener(), "did you mean listeners?"),
        ("max_iteration", 2, "did you mean max_iterations?"),
        ("mcp_servers", af.mcp_stdio("shop", "python"), "expected a list, got McpServer"),
        ("required_tools", "add", "expected a list, got str"),
    ],
)
def test_an_attribute_that_would_be_ignored_or_misread_is_refused(name, value, message):
    members = {"agent_id": "shop", "system_prompt": "Sell.", "region": "north", name: value}
    with pytest.raises(ValidationError) as raised:
        build_plan(type("Shop", (Agent,), members))
    [problem] = raised.value.problems
    assert problem.startswith(f"Shop.{name}: ")
    assert message in problem


def test_python_tools_and_listeners_are_refused_before_the_stream_is_touched():
    class Calculator(Agent):
        agent_id, system_prompt, listeners = "calc", "You add.", (af.PyAgentEventListener(),)

        @af.tool
        def add(self, a: int, b: int) -> int:
            return a + b

    assert build_plan(Calculator)["tools"][0]["parameters"]["required"] == ["a", "b"]
    with pytest.raises(CapabilityError, match=r"(?s)tools\[add\].*with_listener"):
        environment(None).from_datastream(None, str).apply(Calculator())


JOB = """
import sys
from pyflink.datastream import StreamExecutionEnvironment
import agentic_flink as af
from agentic_flink.pyflink import Agent, environment

class Shop(Agent):
    agent_id, system_prompt = "shop", "You add."
    chat_connection, chat_setup = af.langchain4j_openai("key-1234", sys.argv[1]), af.ChatSetup("small")
    mcp_servers = [af.mcp_stdio("shop", sys.executable, "tests/connectors/mcp_server.py", effect="read")]

env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(1)
env.set_python_executable(sys.executable)
first = {"user": "ann", "turn_id": "t1", "text": "2 + 40?"}
elements = env.from_collection([first, first, "and again?"])
results = environment(env).from_datastream(elements, lambda element: "ann").apply(Shop()).to_datastream()
with results.execute_and_collect() as collected:
    print(*collected, sep="\\n")
"""


@on("pyflink")
def test_an_agent_with_mcp_tools_answers_in_a_pyflink_stream(server, runtime_name):
    server.script(Say(calls=[Call("shop_add", {"a": 2, "b": 40})]), "It is 42.", "Still 42.")
    done = subprocess.run(
        [sys.executable, "-c", JOB, f"{server.url}/v1"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(r["conversation_id"], r["status"], r["reply"]) for r in results] == [
        ("ann", "completed", "It is 42."),
        ("ann", "duplicate", "It is 42."),
        ("ann", "completed", "Still 42."),
    ]
    assert results[0]["events"][0]["payload"]["metadata"] == {"user": "ann"}
    assert "42" in server.asked[1].tool_results[0]
