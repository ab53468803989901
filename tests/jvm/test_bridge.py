"""What crosses between Python and the Java engine: turns, errors, secrets, time and function calls."""

import asyncio
import contextvars
import datetime
import decimal
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import AgentSpec
from agentic.errors import CapabilityError, RuntimeStateError, StoreError
from agentic_flink import jclass
from tests.runtimes.workflows import PLAIN, http_tool, triggered
from tests.support.runtimes import on, start, turn
from tests.support.services import eventually

pytestmark = on("local-jvm", "pekko")


def calling(function, **settings):
    tool = {"id": "hello", "kind": "function", "effect": "read", "timeout_ms": 60_000, **settings}
    return AgentSpec(triggered(tool), {"hello": function})


def circular():
    loop = {}
    loop["again"] = loop
    return loop


ODD_TURNS = [
    None,
    ["c1", "t1"],
    {1: "one"},
    turn("date as text", datetime.date(2026, 1, 2)),
    turn("bytes", b"hi"),
    turn("surrogates", "\ud800 \udfff \0 \n 😀", "c\udc00"),
    turn("set", metadata={"tags": {1}}),
    turn("nan", signal={"score": float("nan")}),
    turn("cycle", metadata=circular()),
    turn("two faults", 5, principal={"subject": object()}),
    turn("converted", metadata={1: decimal.Decimal("1.50"), "on": datetime.date(2026, 1, 2), "pair": (1, 2)}),
    turn("numbers", metadata={"big": 2**70, "low": -(2**63) - 1, "round": 1e7, "zero": -0.0}),
    turn("", conversation_id=7),
]


def test_a_turn_that_is_not_plain_json_gets_the_python_engines_answer(deploy):
    class Midnight:
        def now_ms(self):
            return 0

    with start("local", PLAIN, clock=Midnight()) as local:
        expected = local.submit_many(ODD_TURNS)

    def fresh():
        return deploy(PLAIN, clock=Midnight())

    assert list(map(fresh().submit, ODD_TURNS)) == expected
    assert fresh().submit_many(ODD_TURNS) == expected
    assert [list(items)[-1] for items in map(fresh().stream, ODD_TURNS)] == expected


def test_a_java_exception_becomes_ours_and_stays_its_cause(deploy, tmp_path):
    (tmp_path / "agentic.db").write_text("these are not the bytes of a database\n" * 40)
    with pytest.raises(StoreError, match="is damaged") as raised:
        deploy(PLAIN, store_dir=tmp_path)
    assert isinstance(raised.value.__cause__.getCause(), jclass("java.sql.SQLException"))


def test_a_deploy_that_fails_leaves_the_last_workflow_and_its_functions_running(deploy):
    runtime = deploy(calling(lambda user: "first"))
    unknown = calling(lambda user: "second")
    unknown.document["llm"] = {"provider": "telepathy"}
    with pytest.raises(CapabilityError, match="telepathy"):
        runtime.deploy(unknown)
    runtime.restart()
    assert runtime.submit(turn("t1"))["reply"].endswith("first")
    runtime.deploy(calling(lambda user: "third"))
    assert runtime.submit(turn("t2"))["reply"].endswith("third")


def test_a_secret_that_is_set_or_rotated_after_the_jvm_started_is_sent(deploy, http, monkeypatch):
    runtime = deploy(triggered(http_tool("hello", f"{http.url}/ok", auth={"bearer": "env:ROTATED_TOKEN"})))
    for token in ("first-token", "second-token"):
        monkeypatch.setenv("ROTATED_TOKEN", token)
        runtime.submit(turn(token[:3]))
        assert http.requests[-1].headers["Authorization"] == f"Bearer {token}"


def test_a_clock_that_tells_nobody_still_wakes_its_timers(deploy):
    class Dial:
        reading = 0

        def now_ms(self):
            return self.reading

    clock = Dial()
    runtime = deploy(PLAIN | {"timers": [{"id": "nudge", "after_ms": 10**6, "wake": True}]}, clock=clock)
    runtime.submit(turn("t1"))
    clock.reading = 10**6
    eventually(lambda: runtime.events("c1")[-1]["turn_id"] == "system:timer:nudge")


def test_a_function_sees_the_context_variables_of_its_caller(deploy):
    request = contextvars.ContextVar("request")
    runtime = deploy(calling(lambda user: request.get()))
    request.set("r-7")
    results = [runtime.submit(turn("t1")), *runtime.submit_many([turn("t2")])]
    results.append(asyncio.run(runtime.asubmit(turn("t3"))))
    assert [result["tool_calls"][0]["result"] for result in results] == ["r-7"] * 3


def test_an_async_function_is_cancelled_at_its_timeout(deploy):
    cancelled = threading.Event()

    async def forever(user):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    runtime = deploy(calling(forever, timeout_ms=1000))
    assert "timed out after 1000 ms" in runtime.submit(turn("t1"))["error"]["message"]
    assert cancelled.wait(60)


def test_an_async_function_that_would_block_its_own_runtime_is_told_so(deploy):
    async def impatient(user):
        return runtime.submit(turn("t1", conversation_id="c2"))

    runtime = deploy(calling(impatient))
    assert "use await asubmit()" in runtime.submit(turn("t1"))["error"]["message"]


@pytest.mark.parametrize("operation", ["restart", "close"])
def test_a_function_in_flight_is_answered_while_the_runtime_waits_for_it(deploy, operation):
    entered, asked = threading.Event(), threading.Event()

    def slow(user):
        entered.set()
        asked.wait(60)
        return "done"

    runtime = deploy(calling(slow))
    with ThreadPoolExecutor(2) as pool:
        result = pool.submit(runtime.submit, turn("t1"))
        assert entered.wait(60)
        ended = pool.submit(getattr(runtime, operation))
        eventually(ended.running)
        asked.set()
        assert result.result()["status"] == "completed"


def test_turns_of_an_interrupted_submit_many_that_have_not_begun_never_do(deploy):
    entered, interrupted = threading.Event(), threading.Event()

    def turns():
        yield from (turn(f"t{number}") for number in range(600))
        assert entered.wait(60)
        raise KeyboardInterrupt

    runtime = deploy(calling(lambda user: entered.set() or interrupted.wait(60)))
    with pytest.raises(KeyboardInterrupt):
        runtime.submit_many(turns())
    interrupted.set()
    assert runtime.submit(turn("later"))["state"]["turn_count"] == 2


def test_closing_ends_the_runtimes_threads_and_not_the_jvm(deploy, tmp_path):
    def java_threads():
        return set(jclass("java.lang.Thread").getAllStackTraces().keySet())

    deploy(PLAIN).close()
    before = java_threads(), set(threading.enumerate())
    runtime = deploy(calling(lambda user: 1), store_dir=tmp_path)
    runtime.submit(turn("t1"))
    runtime.close()
    eventually(lambda: set(threading.enumerate()) <= before[1])
    eventually(lambda: not any("agentic" in str(t.getName()) for t in java_threads() - before[0]), 20)
    with pytest.raises(RuntimeStateError, match="closed"):
        runtime.submit(turn("t2"))
    assert deploy(PLAIN).submit(turn("t1"))["status"] == "completed"


def test_restart_keeps_twenty_thousand_conversations(deploy):
    runtime = deploy(PLAIN)
    turns = [turn("t1", conversation_id=f"c{number}") for number in range(20_000)]
    runtime.submit_many(turns)
    runtime.restart()
    assert {result["status"] for result in runtime.submit_many(turns)} == {"duplicate"}
    assert gc.isenabled()


@on("local-jvm")
def test_a_python_thread_gets_a_class_loader_and_leaves_the_jvm_when_it_ends(deploy):
    deploy(PLAIN)
    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(lambda: jclass("java.lang.Thread").currentThread()).result()
        assert thread.isDaemon() and thread.getContextClassLoader() is not None
    eventually(lambda: not thread.isAlive())
