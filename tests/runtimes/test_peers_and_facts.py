"""What lives beside a conversation: its peers' conversations, and facts about its user."""

from __future__ import annotations

import sqlite3
from contextlib import closing as closed

import pytest

from tests.runtimes.workflows import GATED, PLAIN, http_tool, scripted, triggered
from tests.support.model_server import ModelServer
from tests.support.runtimes import ENGINES, on, turn

REMEMBERING = scripted(
    [{"tool": "note", "args": {"name": "city", "value": "Oslo"}}, {"text": "noted"}],
    {"id": "note", "kind": "remember"},
)


def delegating(workflow, effect="idempotent"):
    peer = {"name": "expert", "transport": "inproc", "effect": effect, "workflow": workflow}
    return {"agent": {"paths": {"front": {"tool_triggers": {"ask": "expert"}}}}, "a2a": [peer]}


def test_a_peer_runs_its_own_workflow_and_its_reply_is_the_result(deploy, tmp_path):
    runtime = deploy(delegating(delegating(PLAIN)), store_dir=tmp_path, max_in_flight=1)
    innermost = '[main] I can help with main questions. You said: "ask"'
    assert runtime.submit(turn("t1", "ask"))["reply"] == "[front] expert returned " * 2 + innermost
    assert runtime.conversations() == ["c1"]


def test_a_peer_that_is_called_again_does_not_pay_again(deploy, http, crash, tmp_path):
    runtime = deploy(delegating(triggered(http_tool("pay", f"{http.url}/ok"))), store_dir=tmp_path)
    runtime = crash(runtime, turn("t1", "ask to pay"), event="delegated", when="before")
    assert [result["status"] for result in runtime.recover()] == ["completed"]
    assert len(http.requests) == 1


@on(*ENGINES)
@pytest.mark.parametrize(
    ("workflow", "status"), [(triggered({"id": "ask", "kind": "failing"}), "failed"), (GATED, "suspended")]
)
def test_a_peer_that_fails_is_a_failure_and_one_that_waits_is_unknown(deploy, workflow, status):
    runtime = deploy(delegating(workflow, "non_idempotent"))
    assert runtime.submit(turn("t1", "ask"))["status"] == status
    assert {entry["conversation_id"] for entry in runtime.pending()} <= {"c1"}


@on(*ENGINES)
def test_forget_takes_the_peers_conversations_too(deploy, tmp_path):
    with deploy(delegating(delegating(PLAIN)), store_dir=tmp_path) as runtime:
        runtime.submit_many([turn("t1", "ask about my secret"), turn("t1", "ask", "kept")])
        runtime.forget("c1")
    with closed(sqlite3.connect(tmp_path / "agentic.db")) as database:
        assert database.execute("SELECT count(*) FROM agentic_heads").fetchone() == (3,)
    assert not [file for file in tmp_path.iterdir() if b"my secret" in file.read_bytes()]


def test_a_forgotten_conversations_peer_starts_afresh(deploy, http):
    runtime = deploy(delegating(triggered(http_tool("look", f"{http.url}/ok", "read"))))
    for _ in range(2):
        assert runtime.submit(turn("t1", "ask to look"))["status"] == "completed"
        runtime.forget("c1")
    assert len(http.requests) == 2


def test_a_caller_cannot_write_to_a_peers_conversation(deploy):
    result = deploy(PLAIN).submit(turn("t1", conversation_id="system:peer:0:0"))
    assert (result["error"]["class"], result["events"]) == ("validation", [])


def test_facts_outlive_conversations_and_belong_to_one_user(deploy, restart, stores):
    runtime = deploy(REMEMBERING | {"stores": stores})
    runtime.submit(turn("t1", user_id="ada"))
    runtime.remember("ada", {"pets": ["cat", "\0"], "age": 36})
    runtime.remember("ada", {"age": None})
    runtime.forget("c1")
    runtime = restart(runtime)
    assert runtime.facts("ada") == {"city": "Oslo", "pets": ["cat", "\0"]}
    assert runtime.facts("bo") == {}


@on(*ENGINES)
def test_the_same_subject_in_another_tenant_is_another_user(deploy):
    runtime, ada = deploy(REMEMBERING), {"subject": "ada", "tenant": "acme"}
    runtime.submit(turn("t1", principal=ada))
    assert runtime.facts(ada) == {"city": "Oslo"}
    assert runtime.facts(ada | {"tenant": "other"}) == runtime.facts("ada") == runtime.facts("acme/ada") == {}


@on(*ENGINES)
def test_facts_may_have_a_store_of_their_own_and_reach_the_model(deploy, stores):
    with ModelServer() as model:
        model.script("hello")
        workflow = {
            "agent": {"paths": {"main": {"brain": "llm", "skills": ["travel"]}}},
            "skills": [{"name": "travel", "facts": ["city"]}],
            "llm": model.llm("openai"),
            "stores": {"long_term": stores["conversation"]},
        }
        with deploy(workflow) as earlier:
            earlier.remember("ada", {"city": "Oslo", "salary": "unasked"})
        deploy(workflow).submit(turn("t1", user_id="ada"))
    assert "Oslo" in str(model.asked[0].body)
    assert "unasked" not in str(model.asked[0].body)
