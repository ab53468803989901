"""The conformance runner must be able to say no."""

from __future__ import annotations

import json
import subprocess
import sys

import pytest

from agentic.conformance.command import main
from agentic.conformance.fixtures import Fixture
from agentic.conformance.runner import run_fixture
from tests.runtimes.workflows import PLAIN, retrying, triggered
from tests.support.runtimes import turn

WORKFLOW = triggered({"id": "pay", "kind": "counting", "effect": "idempotent"})


def write(folder, expect, turns=None, workflow=WORKFLOW, name="case", requires=("tools",)):
    folder.mkdir(exist_ok=True)
    turns = turns or [turn("t1", "pay")]
    fixture = {"id": name, "requires": requires, "workflow": workflow, "turns": turns, "expect": expect}
    (folder / f"{name}.yaml").write_text(json.dumps(fixture))
    return folder / f"{name}.yaml"


def run(*args, **kwargs):
    return run_fixture(Fixture.read(write(*args, **kwargs)), "local")


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("status", "completed", "failed"),
        ("status_any", ["duplicate", "completed"], ["duplicate"]),
        ("path", "main", None),
        ("reply", "[main] pay returned 1", "[main] pay returned 2"),
        ("reply_matches", r"returned \d", "^pay"),
        ("conversation_id", "c1", "c2"),
        ("error_class", None, "tool"),
        ("tool_calls", [{"tool": "pay", "result": 1}], []),
        ("tool_calls", [{"tool": "pay", "attempt": 1}], [{"tool": "pay", "result": True}]),
        ("tool_calls", [{"tool": "pay", "failed": False}], [{"tool": "pay", "failed": True}]),
        ("events_include", ["routed", "tool_called"], ["tool_called", "routed"]),
        ("events_exclude", ["tool_failed"], ["tool_called"]),
        ("event_fields", ["timestamp"], ["colour"]),
        ("state_includes", {"turn_count": 1}, {"turn_count": 2}),
        (
            "event_payloads",
            [{"type": "routed", "payload": {"path": "main"}}],
            [{"type": "routed", "occurrence": 2, "payload": {}}],
        ),
    ],
)
def test_each_kind_of_expectation_is_checked(tmp_path, key, right, wrong):
    assert run(tmp_path, [{key: right}]).status == "pass"
    failed = run(tmp_path, [{key: wrong}])
    assert failed.status == "fail"
    assert key in failed.reasons[0]


def test_an_expectation_that_the_runner_does_not_know_fails(tmp_path):
    assert run(tmp_path, [{"replies": "x"}]).status == "fail"


def test_a_crash_point_that_is_never_reached_fails(tmp_path):
    turns = [turn("t1", "pay", crash_at={"event": "routed", "when": "after", "occurrence": 2})]
    assert run(tmp_path, [{"status": "crashed"}], turns).status == "fail"


def test_a_turn_with_no_expectation_fails(tmp_path):
    assert "0 entries in expect" in run(tmp_path, []).reasons[0]


# Its steps are a constant, a peer, a tool that needs two attempts and one that fails; then comes an undo.
SAGA = PLAIN | {
    "tools": [
        {"id": "look", "kind": "constant", "value": 1, "compensation": "undo"},
        {"id": "flaky", "kind": "failing", "effect": "idempotent", "x-fail-attempts": 1},
        {"id": "broken", "kind": "failing", "effect": "non_idempotent"},
        {"id": "undo", "kind": "counting", "effect": "idempotent"},
    ],
    "a2a": [{"name": "peer", "transport": "inproc", "effect": "idempotent"}],
    "saga": {"steps": [{"tool": name} for name in ("look", "peer", "flaky", "broken")]},
    "policies": retrying(2),
}
#: A crash point, then the type and the tool of the last event that it leaves on the log.
CUTS = [
    ({"call": "look", "when": "before"}, "tool_intent", "look"),
    ({"call": "look", "when": "during"}, "tool_intent", "look"),
    ({"call": "look", "when": "after"}, "tool_called", "look"),
    ({"call": "peer", "when": "during"}, "tool_intent", "peer"),
    ({"call": "peer", "when": "after"}, "delegated", "peer"),
    ({"call": "flaky", "when": "after"}, "tool_failed", "flaky"),
    ({"call": "flaky", "when": "before", "occurrence": 2}, "tool_failed", "flaky"),
    ({"call": "flaky", "when": "after", "occurrence": 2}, "tool_called", "flaky"),
    ({"call": "undo", "when": "before"}, "tool_intent", "undo"),
    ({"call": "undo", "when": "after"}, "compensation_step", "undo"),
    ({"event": "tool_intent", "when": "before", "occurrence": 3}, "delegated", "peer"),
    ({"event": "compensation_started", "when": "before"}, "tool_failed", "broken"),
]


def test_each_crash_point_cuts_the_log_where_it_says(deploy, crash, tmp_path):
    runtime = deploy(SAGA, store_dir=tmp_path)
    for at, (point, *last) in enumerate(CUTS):
        runtime = crash(runtime, turn("t1", conversation_id=f"c{at}"), **point)
        event = runtime.events(f"c{at}")[-1]
        assert [event["type"], event["payload"]["tool"]] == last, point
        result = runtime.submit(turn("t1", conversation_id=f"c{at}"))
        assert (result["error"]["class"], result["tool_calls"][-1]["result"]) == ("tool", 1), point


def test_a_crash_before_a_repeated_call_does_not_run_the_tool(runtime_name, deploy, tmp_path):
    deploy(PLAIN).close()  # Skips where the runtime cannot start.
    points = [{"call": "pay", "when": "during"}, {"call": "pay", "when": "before"}]
    turns = [*(turn("t1", "pay", crash_at=point) for point in points), turn("t1", "pay")]
    expect = [{"status": "crashed"}, {"status": "crashed"}, {"reply": "[main] pay returned 2"}]
    assert run_fixture(Fixture.read(write(tmp_path, expect, turns)), runtime_name).reasons == []


def test_a_folder_named_strict_turns_strict_on(tmp_path):
    assert run(tmp_path / "strict", [{"error_class": "policy"}]).status == "pass"


def test_a_capability_that_is_not_declared_is_a_skip(tmp_path):
    assert run(tmp_path, [{"status": "completed"}], requires=["telepathy"]).status == "skip"


def test_the_command_prints_json_and_exits_1_on_a_failure(tmp_path):
    write(tmp_path, [{"status": "completed"}], name="good")
    write(tmp_path, [{"status": "failed"}], name="bad")
    command = [sys.executable, "-m", "agentic_flink.conformance", "--runtime", "local", "--json", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    report = json.loads(done.stdout)
    assert [(each["id"], each["status"]) for each in report] == [("bad", "fail"), ("good", "pass")]
    assert report[1]["results"][0]["reply"] == "[main] pay returned 1"
    assert done.returncode == 1
    assert "expected 'failed', got 'completed'" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["missing.yaml"], "no such file"), (["."], "no fixtures"), (["x.json"], "not a fixture")],
)
def test_bad_input_is_one_message_and_exit_2(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.json").write_text("{}")
    assert main("conformance", "local", arguments) == 2
    assert message in capsys.readouterr().err
