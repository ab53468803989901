"""An agent as a binding, a node and a tool."""

import asyncio
import pickle

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy

from agentic import Agent
from agentic.errors import RuntimeStateError, ValidationError
from agentic.integrations.langgraph import AgentBinding, TurnFailedError
from tests.support.runtimes import start, turn

THREAD = {"configurable": {"thread_id": "c1"}}


def echo():
    return Agent("echo").path("general").guardrail(deny=["password"]).build()


def paying(paid, *script, **policies):
    def pay(amount: int) -> int:
        paid.append(amount)
        return amount

    agent = Agent("payer").llm("stub", script=list(script)).path("main", brain="llm").policies(**policies)
    return agent.use_tool("pay", pay, effect="non_idempotent").build()


def pay(amount):
    return {"tool": "pay", "args": {"amount": amount}}


def flaky(paid):
    return paying(paid, pay(10), {"text": "paid", "x-fail-attempts": 1})


def two_refunds(paid, **policies):
    return paying(paid, pay(10), pay(900), {"text": "done"}, tool_approval={"tools": ["pay"]}, **policies)


def graph_of(node, **options):
    builder = StateGraph(MessagesState).add_node("agent", node, **options).add_edge(START, "agent")
    return builder.compile(checkpointer=InMemorySaver())


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    if request.param == "invoke":
        return lambda runnable, value, config=THREAD: runnable.invoke(value, config)
    return lambda runnable, value, config=THREAD: asyncio.run(runnable.ainvoke(value, config))


def test_a_graph_holds_a_two_turn_conversation_on_every_runtime(deploy):
    runtime = deploy(echo())
    graph = graph_of(AgentBinding(runtime).as_node())
    graph.invoke({"messages": [("user", "one")]}, THREAD)
    messages = asyncio.run(graph.ainvoke({"messages": [("user", "two")]}, THREAD))["messages"]
    assert [message.type for message in messages] == ["human", "ai", "human", "ai"]
    assert messages[-1].text == '[general] I can help with general questions. You said: "two"'
    assert [e["payload"]["text"] for e in runtime.events("c1") if e["type"] == "turn_received"] == [
        "one",
        "two",
    ]


def test_the_thread_is_the_conversation(run):
    with AgentBinding(echo()) as binding:
        other = {"configurable": {"thread_id": 2}}
        sent = [("a", THREAD), ({"message": "b"}, THREAD), ("c", other), ("d", None), ("e", None)]
        assert [run(binding, *each)["state"]["turn_count"] for each in sent] == [1, 2, 1, 1, 1]


@pytest.mark.parametrize("value", ["", " ", None, {"message": "a", "more": 1}, {"messages": []}])
def test_any_other_input_is_refused(value):
    with AgentBinding(echo()) as binding, pytest.raises(ValidationError, match="message"):
        binding.invoke(value)


def test_callbacks_see_the_turn(run):
    class Replies(BaseCallbackHandler):
        def on_chain_end(self, outputs, **_):
            seen.append(outputs["status"])

    seen = []
    with AgentBinding(echo()) as binding:
        run(binding, "hi", {"callbacks": [Replies()]})
    assert seen == ["completed"]


def test_close_is_repeatable_and_leaves_a_borrowed_runtime_open():
    with start("local", echo()) as borrowed:
        for binding in (AgentBinding(borrowed), owner := AgentBinding(echo())):
            binding.close()
            asyncio.run(binding.aclose())
            with pytest.raises(RuntimeStateError, match="closed"):
                binding.invoke("hi")
        assert borrowed.submit(turn("t1"))["status"] == "completed"
    with pytest.raises(RuntimeStateError):
        owner.runtime.submit(turn("t1"))


def test_a_turn_with_no_reply_raises_with_its_ids(run):
    with AgentBinding(echo()) as binding, pytest.raises(TurnFailedError) as raised:
        run(binding, "my password", {"configurable": {"thread_id": "c1", "turn_id": "t1"}})
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.conversation_id, error.turn_id, error.error_class) == ("c1", "t1", "guardrail")
    assert (error.transient, error.result["status"]) == (False, "rejected")


def test_a_transient_failure_is_retried_by_its_ids_without_paying_again():
    paid = []
    with AgentBinding(flaky(paid)) as binding:
        with pytest.raises(TurnFailedError) as raised:
            binding.invoke("pay", THREAD)
        assert raised.value.transient
        assert binding.retry(raised.value.conversation_id, raised.value.turn_id)["reply"] == "paid"
        with pytest.raises(ValidationError, match="not on the log"):
            binding.retry("c1", "never")
    assert paid == [10]


def test_a_graphs_retry_policy_does_not_pay_again(run):
    paid = []
    with AgentBinding(flaky(paid)) as binding:
        graph = graph_of(binding.as_node(), retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
        assert run(graph, {"messages": [("user", "pay")]})["messages"][-1].text == "paid"
    assert paid == [10]


def test_a_binding_returns_an_interrupt_and_resumes_it():
    paid = []
    with AgentBinding(two_refunds(paid)) as binding:
        result = binding.invoke("refund", THREAD)
        for label in ("Approve", "Approve"):
            [chosen] = [option for option in result["interrupt"]["options"] if option["label"] == label]
            result = binding.resume("c1", result["turn_id"], chosen["payload"])
    assert (result["reply"], "interrupt" in result, paid) == ("done", False, [10, 900])


def test_each_approval_interrupts_the_graph_and_a_yes_never_answers_the_next_question(run):
    paid = []
    with AgentBinding(two_refunds(paid)) as binding:
        graph = graph_of(binding.as_node())
        state = run(graph, {"messages": [("user", "refund")]})
        assert state["__interrupt__"][0].value["args"] == {"amount": 10}
        state = run(graph, Command(resume="sure"))
        assert state["__interrupt__"][0].value["problem"] == "resume with the payload of one of the options"
        for _ in range(2):
            state = run(graph, Command(resume={"approved": True}))
            assert (state["__interrupt__"][0].value["args"], paid) == ({"amount": 900}, [10])
        state = run(graph, Command(resume=state["__interrupt__"][0].value["options"][0]["payload"]))
    assert (state["messages"][-1].text, paid) == ("done", [10, 900])


def test_a_refused_yes_is_not_replayed_in_the_name_of_the_approver_who_says_no():
    paid, ana, mia = [], {"subject": "ana"}, {"subject": "mia"}
    config = {"configurable": {"thread_id": "c1", "principal": ana}}
    with AgentBinding(two_refunds(paid, approvers={"subjects": ["mia"]})) as binding:
        graph = graph_of(binding.as_node())
        graph.invoke({"messages": [("user", "refund")]}, config)
        refused = graph.invoke(Command(resume={"signal": {"approved": True}, "principal": ana}), config)
        assert "approvers" in refused["__interrupt__"][0].value["problem"]
        with pytest.raises(TurnFailedError, match="policy"):
            graph.invoke(Command(resume={"signal": {"approved": False}, "principal": mia}), config)
    assert paid == []


def test_a_message_sent_twice_is_one_turn():
    paid = []
    with AgentBinding(paying(paid, pay(10), {"text": "paid"})) as binding:
        graph = graph_of(binding.as_node())
        for _ in range(2):
            state = graph.invoke({"messages": [HumanMessage("pay", id="m1")]}, THREAD)
    assert ([message.text for message in state["messages"]], paid) == (["pay", "paid"], [10])


def test_an_agent_is_a_tool_for_another(run):
    with AgentBinding(echo()) as binding:
        tool = binding.as_tool()
        asking = AIMessage("", tool_calls=[{"name": "echo", "args": {"text": "hi"}, "id": "call_0"}])
        assert (
            'You said: "hi"' in run(graph_of(ToolNode([tool])), {"messages": [asking]})["messages"][-1].text
        )
        assert 'You said: "alone"' in run(tool, {"text": "alone"})
        assert run(binding, "again")["state"]["turn_count"] == 3


def test_a_turn_id_makes_langchains_retry_pay_once_and_needs_a_thread(run):
    paid = []
    with AgentBinding(flaky(paid)) as binding:
        with pytest.raises(ValidationError, match="turn_id needs a thread_id"):
            run(binding, "go", {"configurable": {"turn_id": "t1"}})
        retrying = binding.with_retry(wait_exponential_jitter=False)
        result = run(retrying, "go", {"configurable": {"thread_id": "c1", "turn_id": "t1"}})
    assert (result["reply"], paid) == ("paid", [10])
