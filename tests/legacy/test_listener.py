"""A listener hears what each turn did, in order, and can change nothing."""

import asyncio

import pytest

from agentic import quick_agent
from agentic.errors import ValidationError
from agentic_flink import PyAgentEventListener, tool
from tests.support.model_server import Call, Refuse, Say
from tests.support.runtimes import ENGINES, on, turn

RUDE = {"kind": "classifier", "name": "manners", "lexicon": {"rude": ["idiot"]}, "blocked": ["rude"]}


class Recorder(PyAgentEventListener):
    def __init__(self):
        self.heard = []

    def __getattribute__(self, name):
        if name.startswith("on_"):
            return lambda agent_id, *rest: self.heard.append((name, agent_id, *rest))
        return super().__getattribute__(name)

    def take(self):
        """Without the agent's id and the durations."""
        heard, self.heard = self.heard, []
        assert {hook[1] for hook in heard} <= {"calc-bot"}
        timed = ("on_tool_call_end", "on_inference")
        assert all(hook[-1] >= 0 for hook in heard if hook[0] in timed)
        return [(name, *(rest[:-1] if name in timed else rest)) for name, _, *rest in heard]


@tool(effect="read")
def divide(a: int, b: int) -> float:
    return a / b


@pytest.fixture
def recorder():
    return Recorder()


@on(*ENGINES)
def test_each_hook_is_called(builder, server, deploy, recorder):
    builder.with_tools(divide).with_guardrail(RUDE).with_max_retries(1).with_listener(recorder)
    runtime = deploy(builder.with_chat_connection(server.llm("openai")).build().to_spec())
    opening = [("on_agent_start",), ("on_inference", "lexicon", "classifier")]

    server.script(
        Say(calls=[Call("divide", {"a": 84, "b": 2}, id="c-1")], usage=(7, 3)), Say("42.", usage=(9, 2))
    )
    runtime.submit(turn("t1"))
    assert recorder.take() == [
        *opening,
        ("on_chat_request", "small", 2),
        ("on_chat_response", "small", 0, 10),
        ("on_tool_call_start", "divide", "c-1"),
        ("on_tool_call_end", "divide", "c-1", True),
        ("on_chat_request", "small", 4),
        ("on_chat_response", "small", 3, 11),
    ]

    server.script(Say(calls=[Call("divide", {"a": 1, "b": 0}, id="c-2")]))
    runtime.submit(turn("t2"))
    *_, request, _, start, end, error = recorder.take()
    assert request == ("on_chat_request", "small", len(server.asked[-1].body["messages"]))
    assert (start, end) == (
        ("on_tool_call_start", "divide", "c-2"),
        ("on_tool_call_end", "divide", "c-2", False),
    )
    assert error[:2] == ("on_error", "tool") and "ZeroDivisionError" in error[2]

    runtime.submit(turn("t3", "you idiot"))
    assert recorder.take() == [*opening, ("on_guardrail_block", "manners", "rude")]

    runtime.submit(turn("t1"))
    assert recorder.take() == []


def test_a_model_that_is_down_is_a_request_and_an_error(builder, server, recorder):
    server.script(Refuse(503))
    builder.with_max_retries(0).with_listener(recorder).build().run("?", "local")
    assert [hook[:2] for hook in recorder.take()] == [
        ("on_agent_start",),
        ("on_chat_request", "small"),
        ("on_error", "transient"),
    ]


def test_every_way_of_submitting_is_heard_once(builder, server, deploy, recorder):
    async def asynchronously():
        await runtime.asubmit(turn("t4"))
        return [item async for item in runtime.astream(turn("t5"))]

    server.respond = lambda _: "Hello."
    runtime = deploy(builder.with_listener(recorder).build().to_spec())
    runtime.submit_many([turn("t1"), turn("t2")])
    list(runtime.stream(turn("t3")))
    asyncio.run(asynchronously())
    assert recorder.take().count(("on_agent_start",)) == 5


def test_an_agent_with_listeners_cannot_be_a_peer(builder, recorder):
    with pytest.raises(ValidationError, match="listeners of 'calc-bot'"):
        quick_agent({"provider": "stub"}, [builder.with_listener(recorder).build().to_spec()])


def test_a_listener_that_raises_changes_no_result_and_silences_no_other(builder, server, recorder, caplog):
    class Broken(PyAgentEventListener):
        def on_agent_start(self, agent_id):
            raise RuntimeError("oops")

    server.script("Hello.")
    assert builder.with_listener(Broken(), recorder).build().run("?", "local")["reply"] == "Hello."
    assert len(recorder.take()) == 3
    assert "Broken.on_agent_start raised" in caplog.text
