"""`agentic log`, `pending`, `resume` and `forget`."""

import json
from pathlib import Path

import pytest

from agentic import ManualClock, load
from tests.support.runtimes import ENGINES, on

STORE = ("--store-dir", "state")


@pytest.fixture
def waiting(agentic):
    assert (
        agentic(
            "run", "support.yaml", *STORE, "--conversation", "c1", "--turn", "t1", "--text", "refund"
        ).status
        == 1
    )


def test_pending_lists_each_question_with_its_options(agentic, waiting):
    [entry] = agentic("pending", *STORE).values
    assert (entry["conversation_id"], entry["turn_id"], entry["until"]) == ("c1", "t1", "tool_approval")
    shown = agentic("pending", "support.yaml", *STORE, "--plain").out
    assert 'call: issue_refund {"user": "anonymous"}\n    1  Approve\n    2  Deny\n' in shown


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (["--approve"], "completed"),
        (["--choose", "1"], "completed"),
        (["--signal", '{"approved": true}'], "completed"),
        (["--deny"], "failed"),
        (["--choose", "deny"], "failed"),
    ],
)
def test_resume_answers_the_question(agentic, waiting, answer, status):
    done = agentic("resume", "support.yaml", "c1", "t1", *STORE, *answer)
    assert (done.status, done.values[0]["status"]) == (int(status == "failed"), status)
    assert agentic("pending", *STORE).values == []


def test_a_denial_that_comes_after_the_approval_says_that_it_changed_nothing(agentic, waiting):
    resume = ("resume", "support.yaml", "c1", "t1", *STORE)
    assert agentic(*resume, "--approve").err == ""
    late = agentic(*resume, "--deny")
    assert late.values[0]["status"] == "duplicate"
    assert late.err == "That question is no longer open, so this answer changed nothing.\n"


def test_a_waiting_turn_that_is_run_again_says_that_it_still_waits(agentic, waiting):
    ids = ("--conversation", "c1", "--turn", "t1")
    done = agentic("run", "support.yaml", *STORE, *ids, "--text", "refund", "--plain")
    assert (done.status, done.out) == (1, "  path: refunds\nduplicate: the turn still waits for an answer\n")


@on(*ENGINES)
def test_resume_takes_the_approvers_principal(agentic, runtime_name):
    Path("flow.yaml").write_text(
        "agent: {paths: {a: {x-suspend-until: ok}}}\npolicies: {approvers: {roles: [boss]}}"
    )
    agentic(
        "run", "flow.yaml", *STORE, "--conversation", "c", "--turn", "t", "--text", "hi", "--principal", "ann"
    )
    resume = ("resume", "flow.yaml", "c", "t", *STORE, "--runtime", runtime_name, "--approve", "--principal")
    refused = agentic(*resume, "bo")
    assert (refused.status, refused.values[0]["error"]["class"]) == (1, "policy")
    assert agentic(*resume, '{"subject": "bo", "roles": ["boss"]}').status == 0


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("resume support.yaml c1 t1 --store-dir state", "1  Approve"),
        ("resume support.yaml c1 t1 --store-dir state --choose 3", "2  Deny"),
        ("resume support.yaml c1 t9 --store-dir state --choose 1", "is not waiting"),
        ("resume support.yaml c1 t1 --approve", "give --store-dir"),
        ("pending support.yaml", "give --store-dir"),
        ("log c1", "give --store-dir"),
        ("forget c1", "give --store-dir"),
        ("pending state", "name a store as --store-dir state"),
        ("log state c1", "name a store as --store-dir state"),
        ("pending --store-dir stat", "there is no store at"),
        ("log c2 --store-dir state", "no conversation 'c2'"),
        ("forget c2 --store-dir state", "no conversation 'c2'"),
        ("forget support.yaml --store-dir state", "name the conversation"),
    ],
)
def test_a_slip_changes_nothing_and_says_what_to_do(agentic, waiting, argv, message):
    done = agentic(*argv.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert len(agentic("pending", *STORE).values) == 1
    assert not Path("stat").exists()


def test_log_prints_json_lines_or_a_timeline(agentic, waiting):
    events = agentic("log", "support.yaml", *STORE, "c1").values
    assert [(e["turn_id"], e["sequence"]) for e in events] == [("t1", n) for n in range(len(events))]
    heading, first, *_, last = agentic("log", "c1", *STORE, "--plain").out.splitlines()
    assert heading.startswith("turn t1, ")
    assert "turn_received" in first and 'text="refund"' in first
    assert "turn_suspended" in last
    assert agentic("log", *STORE).values == [{"conversation_id": "c1"}]


def test_looking_at_a_store_fires_no_timer(agentic):
    Path("flow.yaml").write_text("agent: {paths: {a: {}}}\ntimers: [{id: late, after_ms: 1, wake: true}]")
    result = load("flow.yaml").run("hi", conversation_id="c1", store_dir="state", clock=ManualClock())
    agentic("pending", "flow.yaml", *STORE)
    assert len(agentic("log", "flow.yaml", "c1", *STORE).values) == len(result["events"])


def test_forget_erases_the_log_and_the_question(agentic, waiting):
    assert agentic("forget", "c1", *STORE).values == [{"conversation_id": "c1", "forgotten": True}]
    assert agentic("log", *STORE).values == agentic("pending", *STORE).values == []


def test_the_workflows_own_store_is_used(agentic, postgres):
    Path("flow.json").write_text(
        json.dumps({"agent": {"paths": {"a": {}}}, "stores": {"conversation": postgres.settings()}})
    )
    agentic("run", "flow.json", "--conversation", "c1", "--text", "hi")
    assert agentic("log", "flow.json", "c1").values[-1]["type"] == "turn_completed"


def test_a_damaged_store_is_named(agentic):
    Path("state").mkdir()
    Path("state/agentic.db").write_text("not a database" * 100)
    done = agentic("pending", *STORE)
    assert done.status == 2
    assert "agentic.db" in done.err
