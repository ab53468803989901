"""A timer with `wake: true` needs no turn to fire it."""

from __future__ import annotations

from agentic import ManualClock
from tests.runtimes.workflows import PLAIN, http_tool
from tests.support.runtimes import ENGINES, on, turn, types
from tests.support.services import eventually


def nudging(http, after_ms, **sections):
    timer = {"id": "nudge", "after_ms": after_ms, "wake": True, "tool": "mail", "payload": {"to": "ada"}}
    return PLAIN | {
        "tools": [http_tool("mail", f"{http.url}/ok", "idempotent")],
        "timers": [timer],
        **sections,
    }


def woken(runtime, conversation_id="c1"):
    """The events of the timer's own turn, once it has ended."""
    log = [e for e in runtime.events(conversation_id) if e["turn_id"] == "system:timer:nudge"]
    return log if "turn_completed" in types(log) else []


def test_it_fires_by_the_system_clock_in_a_turn_of_its_own(deploy, http):
    runtime = deploy(nudging(http, 50))
    runtime.submit(turn("t1"))
    log = eventually(lambda: woken(runtime))
    assert types(log) == ["timer_fired", "tool_intent", "tool_called", "turn_completed"]
    assert log[0]["timestamp"] >= log[0]["payload"]["due_ms"]
    assert runtime.submit(turn("t2"))["state"]["fired_timers"] == ["nudge"]
    assert [request.json for request in http.requests] == [{"to": "ada"}]


def test_it_fires_when_a_manual_clock_reaches_its_deadline_after_a_restart(deploy, http, restart):
    clock = ManualClock()
    runtime = deploy(nudging(http, 1000), clock=clock)
    runtime.submit(turn("t1"))
    runtime = restart(runtime)
    clock.advance(999)
    assert runtime.submit(turn("t2"))["state"].get("fired_timers") is None
    clock.advance(1)
    assert eventually(lambda: woken(runtime))[0]["timestamp"] == 1000


@on(*ENGINES)
def test_advance_returns_once_the_timers_that_it_made_due_have_fired(deploy, http):
    clock = ManualClock()
    deploy(nudging(http, 1000), clock=clock).submit_many(turn("t1", "hi", f"c{n}") for n in range(300))
    clock.advance(1000)
    assert len({request.key for request in http.requests}) == len(http.requests) == 300


def test_a_deadline_that_passed_while_nothing_ran_fires_at_deploy(deploy, http, stores):
    workflow = nudging(http, 1000, stores=stores)
    with deploy(workflow, clock=ManualClock()) as before:
        before.submit_many([turn("t1"), turn("t1", conversation_id="forgotten")])
        before.forget("forgotten")
    runtime = deploy(workflow, clock=ManualClock(5000))
    assert eventually(lambda: woken(runtime))
    assert (len(http.requests), runtime.conversations()) == (1, ["c1"])


@on(*ENGINES)
def test_two_runtimes_on_one_store_fire_it_once(deploy, http, stores):
    clock = ManualClock()
    a, b = (deploy(nudging(http, 1000, stores=stores), clock=clock) for _ in range(2))
    a.submit(turn("t1"))
    clock.advance(1000)
    assert types(eventually(lambda: woken(b))).count("timer_fired") == 1
    assert len({request.key for request in http.requests}) == 1
