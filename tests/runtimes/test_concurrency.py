"""Conversations overlap, and each keeps its order."""

from __future__ import annotations

import asyncio
import threading

import pytest

from agentic.conformance.http_stub import Response
from agentic.errors import RuntimeStateError
from tests.runtimes.workflows import PLAIN, http_tool, retrying, scripted, triggered
from tests.support.runtimes import ALL, ENGINES, on, turn, types

pytestmark = on(*ALL)


def received(runtime, conversation_id="c1"):
    return [e["turn_id"] for e in runtime.events(conversation_id) if e["type"] == "turn_received"]


def test_a_blocked_turn_holds_up_its_own_conversation_and_no_other(deploy, gate):
    runtime = deploy(triggered(http_tool("slow", gate.url, "read")))
    first = runtime.stream(turn("a1", "slow", "a"))
    gate.wait_for(1)
    second = runtime.stream(turn("a2", "hello", "a"))
    assert runtime.submit(turn("b1", "hello", "b"))["status"] == "completed"
    gate.open()
    assert list(first)[-1]["reply"] == "[main] slow returned through"
    assert list(second)[-1]["state"] == {"turn_count": 2, "transcript_length": 4}
    assert received(runtime, "a") == ["a1", "a2"]


@pytest.mark.parametrize("durable", [False, True])
def test_ten_threads_on_one_conversation_all_reach_the_log(deploy, background, tmp_path, durable):
    runtime = deploy(PLAIN, store_dir=tmp_path if durable else None)
    together = threading.Barrier(10)

    def submit(number):
        together.wait()
        return runtime.submit(turn(f"t{number}"))

    results = [future.result() for future in [background(submit, number) for number in range(10)]]
    assert sorted(result["state"]["turn_count"] for result in results) == list(range(1, 11))
    log = runtime.events("c1")
    assert [event["sequence"] for event in log] == list(range(len(log)))
    assert sorted(received(runtime)) == [f"t{number}" for number in range(10)]


def test_submit_many_takes_any_iterable_and_answers_in_input_order(deploy, http):
    runtime = deploy(triggered(http_tool("look", f"{http.url}/ok", "read")))
    ids = [(f"c{number % 7}", f"t{number}") for number in range(700)]
    results = runtime.submit_many(turn(t, "look" if t.endswith("0") else "hello", c) for c, t in ids)
    assert [(result["conversation_id"], result["turn_id"]) for result in results] == ids
    assert [result["state"]["turn_count"] for result in results] == [n // 7 + 1 for n in range(700)]
    assert runtime.submit_many([]) == []


def test_a_generator_may_reuse_one_dict(deploy):
    def turns():
        reused = turn("", metadata={})
        for number in range(3):
            reused["turn_id"] = reused["metadata"]["of"] = f"t{number}"
            yield reused

    results = deploy(PLAIN).submit_many(turns())
    assert [result["events"][0]["payload"]["metadata"]["of"] for result in results] == ["t0", "t1", "t2"]


def test_hundreds_of_conversations_wait_on_a_tool_at_once(deploy, gate, background):
    runtime = deploy(triggered(http_tool("slow", gate.url, "read")))
    turns = [turn(f"t{n}", "slow" if n == 0 else "hello", f"c{c}") for c in range(300) for n in range(3)]
    batch = background(runtime.submit_many, turns)
    gate.wait_for(300)
    gate.open()
    assert {result["status"] for result in batch.result()} == {"completed"}


@on(*ENGINES)
def test_max_in_flight_bounds_the_calls_under_way(deploy, http):
    inside, seen, three = [], [], threading.Barrier(3, timeout=60)

    def count(request):
        inside.append(request)
        three.wait()
        seen.append(len(inside))
        inside.pop()
        return Response("counted")

    http.routes["count"] = count
    runtime = deploy(triggered(http_tool("count", f"{http.url}/count", "read")), max_in_flight=3)
    results = runtime.submit_many(turn("t1", "count", f"c{number}") for number in range(30))
    assert {result["status"] for result in results} == {"completed"}
    assert max(seen) == 3


def test_an_answer_after_the_timeout_is_dropped_and_the_retry_has_the_same_key(deploy, http):
    retried = threading.Event()

    def late_then_prompt(request):
        if len(http.requests) == 1:
            retried.wait(60)
            return Response("late")
        retried.set()
        return Response("prompt")

    http.routes["pay"] = late_then_prompt
    tool = http_tool("pay", f"{http.url}/pay", "idempotent", timeout_ms=1500)
    result = deploy(triggered(tool, policies=retrying(5))).submit(turn("t1", "pay"))
    assert result["reply"] == "[main] pay returned prompt"
    assert result["tool_calls"][0]["error"] == "timed out after 1500 ms"
    assert len({request.key for request in http.requests}) == 1


def test_asubmit_leaves_the_event_loop_free_and_outlives_a_cancelled_wait(deploy, gate):
    runtime = deploy(triggered(http_tool("slow", gate.url, "read")))

    async def main():
        waits = [asyncio.ensure_future(runtime.asubmit(turn("t1", "slow", id_))) for id_ in "ab"]
        await asyncio.to_thread(gate.wait_for, 2)
        waits[0].cancel()
        gate.open()
        return await waits[1], await runtime.asubmit(turn("t1", "slow", "a"))

    finished, again = asyncio.run(main())
    assert (finished["status"], again["status"]) == ("completed", "duplicate")
    assert len(gate.arrived) == 2


def test_submit_works_inside_a_running_event_loop(deploy, http):
    async def main():
        return deploy(triggered(http_tool("look", f"{http.url}/ok", "read"))).submit(turn("t1", "look"))

    assert asyncio.run(main())["reply"] == '[main] look returned {"ok": true}'


def test_a_stream_gives_events_while_the_turn_runs_and_then_the_result(runtime_name, deploy, gate):
    runtime = deploy(scripted([{"tool": "slow"}, {"text": "done"}], http_tool("slow", gate.url, "read")))
    stream = runtime.stream(turn("t1"))
    early = [next(stream) for _ in range(5)]
    assert types(early) == ["turn_received", "routed", "brain_started", "llm_called", "tool_intent"]
    gate.open()
    *later, result = stream
    assert [item for item in early + later if item["type"] != "text"] == result["events"]
    text = "".join(item["text"] for item in later if item["type"] == "text")
    # Flink streams no text, since a failover may ask the model again.
    assert (text, result["reply"]) == ("" if "flink" in runtime_name else "done", "done")


def test_astream_gives_the_same_items(deploy):
    runtime = deploy(PLAIN)

    async def main():
        return [item async for item in runtime.astream(turn("t1"))]

    *events, result = asyncio.run(main())
    assert events == result["events"] != []


def test_close_lets_the_turns_in_flight_finish(deploy, gate, background):
    runtime = deploy(triggered(http_tool("slow", gate.url, "read")))
    streams = [runtime.stream(turn(id_, "slow")) for id_ in ("t1", "t2")]
    gate.wait_for(1)
    closed = background(runtime.close)
    gate.open()
    closed.result()
    assert [list(stream)[-1]["status"] for stream in streams] == ["completed", "completed"]
    runtime.close()
    with pytest.raises(RuntimeStateError, match="closed"):
        runtime.submit(turn("t3"))


def test_a_restart_never_makes_an_outcome_unknown(deploy, gate, background, restart, tmp_path):
    runtime = deploy(triggered(http_tool("pay", gate.url)), store_dir=tmp_path)
    stream = runtime.stream(turn("t1", "pay"))
    gate.wait_for(1)
    restarted = background(restart, runtime)
    gate.open()
    again = restarted.result().submit(turn("t1", "pay"))
    assert list(stream)[-1]["status"] == "completed"
    assert (again["status"], again["reply"]) == ("duplicate", "[main] pay returned through")
    assert len(gate.arrived) == 1
