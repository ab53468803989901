"""Whatever arrives, the answer is a result or one clear error, and nothing else is touched."""

from __future__ import annotations

import pytest

from agentic import Turn
from agentic.errors import CapabilityError, RuntimeStateError, ValidationError
from agentic.runtime import DeployWarning, get_runtime
from tests.runtimes.workflows import PLAIN, http_tool, retrying, triggered
from tests.support.runtimes import turn


def nested(depth):
    value = {}
    for _ in range(depth - 1):
        value = {"in": value}
    return value


REFUSED = [
    ({"conversation_id": "c1", "turn_id": "t1", "txet": "hi"}, "txet"),
    ({"turn_id": "t1", "text": "hi"}, "conversation_id"),
    (turn(""), "turn_id"),
    (turn(7), "turn_id"),
    (turn("a\0b"), "NUL"),
    (turn("system:timer:x"), "reserved"),
    (turn("t" * 1025), "max_id_bytes"),
    (turn("t1", conversation_id="é" * 513), "max_id_bytes"),
    (turn("t1", "x" * (2**20 + 1)), "max_turn_bytes"),
    (turn("t1", b"bytes"), "text"),
    (turn("t1", metadata=["a"]), "metadata"),
    (turn("t1", metadata={"n": float("nan")}), "NaN"),
    (turn("t1", metadata={"n": object()}), "not JSON"),
    (turn("t1", metadata={"n": 10**5000}), "too long"),
    (turn("t1", metadata=nested(65)), "64 levels"),
    (turn("t1", principal={"tenant": "acme"}), "subject"),
    (turn("t1", signal={}), "no such turn"),
    ("hello", "mapping"),
    (None, "mapping"),
]


def test_a_bad_turn_is_refused_by_name_and_spends_nothing(deploy):
    runtime = deploy(PLAIN)
    turns = [bad for bad, _ in REFUSED]
    for results in ([runtime.submit(bad) for bad in turns], runtime.submit_many(turns)):
        for result, (_, named) in zip(results, REFUSED, strict=True):
            assert (result["status"], result["events"]) == ("failed", []), named
            assert result["error"]["class"] == "validation"
            assert named in result["error"]["message"]
    assert runtime.events("c1") == []
    assert runtime.submit(Turn("c1", "t1", "hello"))["state"]["turn_count"] == 1


def test_a_turn_at_each_limit_is_accepted(deploy):
    at_limits = [turn("t" * 1024, "x" * 2**20, "é" * 512), turn("t1", metadata=nested(64))]
    assert [result["status"] for result in deploy(PLAIN).submit_many(at_limits)] == ["completed"] * 2


def test_a_principal_is_logged_whole(deploy):
    principal = {"subject": "ada", "tenant": "acme", "roles": ["buyer"], "issuer": "gateway"}
    received = deploy(PLAIN).submit(turn("t1", user_id="claimed", principal=principal))["events"][0][
        "payload"
    ]
    assert (received["principal"], received["user_id"]) == (principal, "ada")


def test_options_raise_the_limits(deploy):
    runtime = deploy(PLAIN, max_id_bytes=2000, max_turn_bytes=2**21, max_depth=80)
    result = runtime.submit(turn("t" * 2000, "x" * (2**20 + 1), metadata=nested(80)))
    assert result["status"] == "completed"


def test_changing_a_result_does_not_change_the_log(deploy):
    runtime = deploy(triggered({"id": "look", "kind": "constant", "value": {"items": [1]}}))
    runtime.submit(turn("t1", "look"))["tool_calls"][0]["result"]["items"].clear()
    runtime.events("c1")[0]["payload"].clear()
    assert runtime.submit(turn("t1", "look"))["tool_calls"][0]["result"] == {"items": [1]}
    assert runtime.submit(turn("t2", "look"))["tool_calls"][0]["result"] == {"items": [1]}
    assert runtime.events("c1")[0]["payload"]["text"] == "look"


def test_submit_before_deploy_says_so(runtime_name):
    with get_runtime(runtime_name) as runtime, pytest.raises(RuntimeStateError, match="deploy"):
        runtime.submit(turn("t1"))


def test_a_misspelt_option_gets_a_suggestion(runtime_name):
    with pytest.raises(ValidationError, match="did you mean store_dir"):
        get_runtime(runtime_name, stor_dir="state")


def test_a_misspelt_runtime_gets_a_suggestion():
    with pytest.raises(ValidationError, match="Did you mean local-jvm"):
        get_runtime("local-jmv")


def test_deploy_lists_every_setting_that_it_would_otherwise_ignore(deploy):
    unwanted = {"backend_config": {"turbo": True}, "stores": {"conversation": {"kind": "redis"}}}
    with pytest.raises(CapabilityError) as refusal:
        deploy(PLAIN | unwanted)
    assert [line.split()[0] for line in refusal.value.requirements] == [
        "backend_config.turbo",
        "stores.conversation",
    ]


def test_settings_under_the_runtimes_own_name_are_refused_and_anothers_are_left_alone(deploy, runtime_name):
    with pytest.raises(CapabilityError, match=rf"runtime\.{runtime_name} \(it is not read"):
        deploy(PLAIN | {"runtime": {runtime_name: {"parallelism": 2}}})
    assert deploy(PLAIN | {"runtime": {"akka": {"shards": 2}}}).submit(turn("t1"))["status"] == "completed"


def test_deploy_warns_when_retries_could_repeat_an_undeclared_effect(deploy, http, tmp_path):
    tool = http_tool("pay", f"{http.url}/ok")
    del tool["effect"]
    with pytest.warns(DeployWarning, match=r"tools\[pay\] declares no effect"):
        deploy(triggered(tool, policies=retrying(2)), store_dir=tmp_path)


def test_bad_arguments_to_the_other_methods_are_named(deploy, tmp_path):
    runtime = deploy(PLAIN, store_dir=tmp_path)
    for call, named in [
        (lambda: runtime.events(None), "conversation_id"),
        (lambda: runtime.forget(""), "conversation_id"),
        (lambda: runtime.conversations(limit=0), "limit"),
        (lambda: runtime.remember("ada", {"when": object()}), "not JSON"),
        (lambda: runtime.submit_many(turn("t1")), "iterable of turns"),
    ]:
        with pytest.raises(ValidationError, match=named):
            call()
