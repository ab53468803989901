"""`stream` and `astream` with a model that streams."""

from __future__ import annotations

import asyncio
import threading

import pytest

from tests.connectors.workflows import assistant
from tests.support.model_server import PROVIDERS, Call, Say
from tests.support.runtimes import ENGINES, on, turn

pytestmark = on(*ENGINES)


def texts(items):
    return [item["text"] for item in items if item.get("type") == "text"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_text_arrives_while_the_model_is_still_writing(deploy, model, provider):
    gate = threading.Event()
    model.script(Say(["Hel", "lo ", "🍵"], gate=gate))
    items = []
    for item in deploy(assistant(model.llm(provider))).stream(turn("t1")):
        items.append(item)
        if texts(items):  # the server sends no more until the first piece has been seen
            gate.set()

    *live, result = items
    assert (texts(live), result["reply"]) == (["Hel", "lo ", "🍵"], "Hello 🍵")
    assert [item for item in live if item["type"] != "text"] == result["events"]
    kinds = [item["type"] for item in live]
    assert kinds[kinds.index("brain_started") + 1 :][:4] == ["text", "text", "text", "llm_called"]


def test_astream_yields_the_same_without_blocking_the_loop(deploy, model):
    gate = threading.Event()
    model.script(Say(["a", "b"], gate=gate))
    runtime = deploy(assistant(model.llm()))

    async def read():
        items = []
        async for item in runtime.astream(turn("t1")):
            items.append(item)
            if texts(items):
                asyncio.get_running_loop().call_soon(gate.set)
        return items

    items = asyncio.run(read())
    assert (texts(items), items[-1]["reply"]) == (["a", "b"], "ab")


@pytest.mark.parametrize(
    ("path", "sections", "status"),
    [
        ({}, {"guardrails": [{"kind": "regex", "stage": "output", "deny": ["s.cret"]}]}, "rejected"),
        ({"verifier": {"kind": "regex", "pattern": "^OK"}}, {}, "unverified"),
        ({"output_schema": {"type": "object"}}, {}, "unverified"),
        ({}, {"policies": {"redact": {"patterns": ["secret"]}}}, "completed"),
    ],
)
def test_text_that_has_yet_to_pass_a_check_is_not_released(deploy, model, path, sections, status):
    model.script(Say(["the sec", "ret"]))
    items = list(deploy(assistant(model.llm(), path, **sections)).stream(turn("t1")))
    assert (texts(items), items[-1]["status"]) == ([], status)
    assert "secret" not in str(items[:-1])


def test_a_draft_that_passes_is_in_the_events_and_one_that_does_not_is_withheld(deploy, model):
    path, policies = {"verifier": {"kind": "regex", "pattern": "^OK"}}, {"verification": {"max_attempts": 2}}
    model.script("wrong", "OK")
    *events, result = deploy(assistant(model.llm(), path, policies=policies)).stream(turn("t1"))
    assert [event["sequence"] for event in events] == [event["sequence"] for event in result["events"]]
    drafts = [event["payload"] for event in events if event["type"] == "reply_drafted"]
    assert drafts == [{"reply": None, "withheld": True}, {"reply": "OK"}]


def test_only_the_brains_own_text_is_streamed(deploy, model):
    helper = {"name": "helper", "transport": "inproc", "workflow": assistant(model.llm())}
    workflow = assistant(model.llm(), a2a=[helper])
    workflow["agent"]["router"] = {"kind": "llm"}
    model.script("main", Say(calls=[Call("helper", {"text": "go"})]), "notes", "answer")
    assert texts(deploy(workflow).stream(turn("t1"))) == ["answer"]


def test_a_reader_that_walks_away_does_not_stop_the_turn(deploy, model):
    model.script(Say(["a", "b"]))
    runtime = deploy(assistant(model.llm()))
    next(runtime.stream(turn("t1")))
    again = list(runtime.stream(turn("t1")))
    assert [(item["status"], item["reply"]) for item in again] == [("duplicate", "ab")]


@on("flink-jvm")
def test_flink_streams_events_and_no_text(deploy, model):
    model.script(Say(["a", "b"]))
    *events, result = deploy(assistant(model.llm())).stream(turn("t1"))
    assert (events, result["reply"]) == (result["events"], "ab")
    assert model.asked[0].body["stream"] is False
