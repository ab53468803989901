"""A suspended turn tells a person what to do, and each answer counts once."""

from __future__ import annotations

import warnings

import pytest

from agentic import ManualClock
from agentic.runtime import DeployWarning
from tests.runtimes.workflows import GATED, PLAIN, http_tool, scripted
from tests.support.model_server import Call, ModelServer, Say
from tests.support.runtimes import ENGINES, on, turn

APPROVE_REFUNDS = {"tool_approval": {"tools": ["refund"]}}


def refunding(http, *amounts, **sections):
    """A charge, then a refund of each amount. Refunds need approval."""
    script = [{"tool": "charge"}, *({"tool": "refund", "args": {"amount": n}} for n in amounts)]
    tools = [http_tool(name, f"{http.url}/ok/{name}") for name in ("charge", "refund")]
    return scripted([*script, {"text": "done"}], *tools, **{"policies": APPROVE_REFUNDS, **sections})


def sent(http):
    return [request.json.get("amount", request.path.split("/")[-1]) for request in http.requests]


def option(runtime, label):
    (entry,) = runtime.pending()
    return next(each["payload"] for each in entry["options"] if each["label"] == label)


def test_pending_says_what_waits_and_how_to_answer(deploy, http, stores):
    runtime = deploy(refunding(http, 10, stores=stores), clock=ManualClock(5000))
    suspension = runtime.submit(turn("t1"))["events"][-1]
    (entry,) = runtime.pending()
    where = {"conversation_id": "c1", "turn_id": "t1", "question": suspension["sequence"], "since_ms": 5000}
    assert entry == suspension["payload"] | where
    assert (entry["until"], entry["tool"], entry["args"]) == ("tool_approval", "refund", {"amount": 10})
    assert "refund" in entry["message"]
    assert runtime.resume("c1", "t1", option(runtime, "Approve"))["reply"] == "done"
    assert runtime.pending() == []


def test_pending_is_oldest_first_and_a_suspended_turn_blocks_no_other(deploy, restart):
    clock = ManualClock()
    runtime = deploy(GATED, clock=clock)
    for conversation_id, turn_id in (("z", "t1"), ("a", "t1"), ("z", "t2")):
        clock.advance(1)
        assert runtime.submit(turn(turn_id, "hello", conversation_id))["status"] == "suspended"
    waiting = [(entry["conversation_id"], entry["turn_id"]) for entry in restart(runtime).pending()]
    assert waiting == [("z", "t1"), ("a", "t1"), ("z", "t2")]


def test_a_charge_before_three_approvals_with_restarts_between_is_made_once(deploy, http, restart, tmp_path):
    runtime = deploy(refunding(http, 1, 2, 3), store_dir=tmp_path)
    statuses = [runtime.submit(turn("t1"))["status"]]
    for _ in range(3):
        runtime = restart(runtime)
        statuses.append(runtime.resume("c1", "t1", option(runtime, "Approve"))["status"])
    assert statuses == ["suspended", "suspended", "suspended", "completed"]
    assert sent(http) == ["charge", 1, 2, 3]


def test_a_yes_delivered_again_does_not_approve_the_next_call(deploy, http, tmp_path):
    with ModelServer() as model:
        calls = [Call("email", {}), Call("refund", {"amount": 10}), Call("refund", {"amount": 900})]
        model.script(Say(calls=calls), "done")
        tools = [http_tool(name, f"{http.url}/ok/{name}") for name in ("email", "refund")]
        workflow = scripted([], *tools, policies=APPROVE_REFUNDS) | {"llm": model.llm("openai")}
        runtime = deploy(workflow, store_dir=tmp_path)
        runtime.submit(turn("t1"))
        yes = option(runtime, "Approve")
        assert runtime.resume("c1", "t1", yes)["status"] == "suspended"
        assert runtime.resume("c1", "t1", yes)["status"] == "duplicate"
        assert runtime.pending()[0]["args"] == {"amount": 900}
        assert runtime.resume("c1", "t1", option(runtime, "Deny"))["error"]["class"] == "policy"
    assert sent(http) == ["email", 10]


def test_only_an_approver_of_the_owners_tenant_may_answer(deploy, http, tmp_path):
    policies = APPROVE_REFUNDS | {"approvers": {"roles": ["finance"]}}
    runtime = deploy(refunding(http, 10, policies=policies), store_dir=tmp_path)
    owner = {"subject": "ada", "tenant": "acme"}
    runtime.submit(turn("t1", principal=owner))
    yes, approver = option(runtime, "Approve"), {"subject": "bo", "tenant": "acme", "roles": ["finance"]}
    for stranger in (None, owner, approver | {"tenant": "other"}):
        assert runtime.resume("c1", "t1", yes, stranger)["error"]["class"] == "policy"
    assert sent(http) == ["charge"]
    assert runtime.resume("c1", "t1", yes, principal=approver)["status"] == "completed"


def test_racing_approvals_pay_once(deploy, http, background, stores):
    runtimes = [deploy(refunding(http, 10, stores=stores)) for _ in range(2)]
    runtimes[0].submit(turn("t1"))
    yes = option(runtimes[1], "Approve")
    for answer in [background(runtime.resume, "c1", "t1", yes) for runtime in runtimes * 3]:
        answer.result()
    assert sent(http) == ["charge", 10]
    assert runtimes[0].submit(turn("t1"))["reply"] == "done"


def test_an_approval_does_not_cover_the_arguments_of_a_changed_workflow(deploy, http, tmp_path):
    with deploy(refunding(http, 10), store_dir=tmp_path) as old:
        old.submit(turn("t1"))
    saga = {"steps": [{"tool": "charge"}, {"tool": "refund", "args": {"amount": 900}}]}
    with pytest.warns(DeployWarning, match=r"cannot finish the suspended turn 't1'.*900"):
        runtime = deploy(refunding(http, 10, saga=saga), store_dir=tmp_path)
    runtime.resume("c1", "t1", option(runtime, "Approve"))
    (entry,) = runtime.pending()
    assert (entry["until"], entry["wanted"]["args"]) == ("mismatch", {"amount": 900})
    assert runtime.resume("c1", "t1", option(runtime, "End the turn"))["error"]["class"] == "fatal"
    assert sent(http) == ["charge"]


def test_deploy_warns_of_each_turn_whose_path_is_gone_and_only_then(deploy, tmp_path):
    with deploy(GATED, store_dir=tmp_path, clock=ManualClock()) as old:
        old.submit_many([turn("t1", conversation_id=id_) for id_ in "ab"])
    with pytest.warns(DeployWarning) as caught:
        deploy({"agent": {"paths": {"other": {}}}}, store_dir=tmp_path).close()
    assert [("'a'" in str(w.message), "path 'main'" in str(w.message)) for w in caught] == [
        (True, True),
        (False, True),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeployWarning)
        runtime = deploy(PLAIN, store_dir=tmp_path)
    assert runtime.resume("a", "t1", {"approved": True})["status"] == "completed"


@on(*ENGINES)
def test_deploy_warns_of_a_tool_that_is_no_longer_granted_and_calls_nothing(deploy, http):
    workflow = refunding(http, 10)
    runtime = deploy(workflow)
    runtime.submit(turn("t1"))
    log = runtime.events("c1")
    workflow["agent"]["paths"]["main"]["tools"] = ["charge"]
    with pytest.warns(DeployWarning, match="'refund' is not among the tools"):
        runtime.deploy(workflow)
    assert (runtime.events("c1"), sent(http)) == (log, ["charge"])
