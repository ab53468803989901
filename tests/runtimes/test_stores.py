"""Both engines keep the same log in the same tables."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentic import ManualClock
from agentic.errors import StoreError
from tests.runtimes.databases import execute
from tests.runtimes.workflows import GATED, PLAIN, http_tool, scripted, triggered
from tests.support.model_server import ModelServer
from tests.support.runtimes import ALL, ENGINES, chosen, on, start, turn, types
from tests.support.services import ROOT, eventually, require

DAY_MS = 86_400_000
ODD_IDS = [
    "50%",
    "50%0025",
    "a'; DROP TABLE x; --",
    "?",
    "café 😀",
    "lone \ud800",
    "é" * 500,
    "é" * 499 + "e",
]

SAMPLE = Path(__file__).with_name("format_1.sql")
#: What wrote the sample. Neither may change: a later release must still read them.
SAMPLE_WORKFLOW = triggered(
    {"id": "pay", "kind": "constant", "value": "paid"},
    {"id": "look", "kind": "constant", "value": {"total": 42.5}},
    timers=[{"id": "nudge", "after_ms": 1000, "wake": True}],
    policies={"tool_approval": {"tools": ["pay"]}, "limits": {"tool_calls_per_day": {"look": 1}}},
)


def test_a_conversation_passes_through_every_runtime_over_one_store(http, stores):
    policies = {"tool_approval": {"tools": ["pay"]}}
    workflow = triggered(http_tool("pay", f"{http.url}/ok"), stores=stores, policies=policies)
    route, log = chosen("local", "flink-jvm", "local-jvm", "local"), []
    for leg, name in enumerate(route):
        with start(name, workflow) as runtime:
            assert runtime.events("c1") == log
            for entry in runtime.pending():
                assert runtime.resume("c1", entry["turn_id"], entry["options"][0]["payload"])["reply"]
            if leg:
                assert runtime.submit(turn("t0"))["reply"] == '[main] pay returned {"ok": true}'
            result = runtime.submit(turn(f"t{leg}", "pay 😀", metadata={"odd": [1e7, 2**70, "\0\ud800"]}))
            assert (result["status"], result["state"]["turn_count"]) == ("suspended", leg + 1)
            log = runtime.events("c1")
        assert len({request.key for request in http.requests}) == len(http.requests) == leg
    assert [event["sequence"] for event in log] == list(range(len(log)))


@on(*ALL)
def test_a_new_runtime_on_the_same_folder_has_the_conversation(deploy, tmp_path):
    with deploy(PLAIN, store_dir=tmp_path / "made" / "here") as first:
        reply = first.submit(turn("t1"))["reply"]
    again = deploy(PLAIN, store_dir=tmp_path / "made" / "here").submit(turn("t1"))
    assert (again["status"], again["reply"]) == ("duplicate", reply)


def test_any_id_is_kept_apart_and_comes_back_as_it_was(deploy, restart, stores):
    runtime, ids = deploy(GATED | {"stores": stores}), [*ODD_IDS, "nul \0"]
    turns = [turn(turn_id, id_, id_) for id_ in ids for turn_id in ODD_IDS]
    assert {result["status"] for result in runtime.submit_many(turns)} == {"suspended"}
    runtime = restart(runtime)
    assert {result["status"] for result in runtime.submit_many(turns)} == {"duplicate"}
    assert sorted((e["conversation_id"], e["turn_id"]) for e in runtime.pending()) == sorted(
        (each["conversation_id"], each["turn_id"]) for each in turns
    )
    assert [event["turn_id"] for event in runtime.events("nul \0")[::3]] == ODD_IDS
    pages = [runtime.conversations(limit=2)]
    while pages[-1]:
        pages.append(runtime.conversations(limit=2, after=pages[-1][-1]))
    assert sorted(id_ for page in pages for id_ in page) == sorted(ids)


def test_forget_erases_one_conversation_and_frees_its_turn_ids(deploy, stores):
    runtime = deploy(GATED | {"stores": stores})
    runtime.submit_many([turn("t1"), turn("t1", conversation_id="c10")])
    runtime.forget("c1")
    runtime.forget("never seen")
    assert (runtime.events("c1"), runtime.conversations()) == ([], ["c10"])
    assert [entry["conversation_id"] for entry in runtime.pending()] == ["c10"]
    assert runtime.submit(turn("t1"))["state"]["turn_count"] == 1


@on(*ENGINES)
def test_a_writer_from_before_forget_is_stale_even_at_the_same_sequence(
    deploy, gate, background, crash, stores
):
    workflow = triggered(http_tool("look", gate.url, "read"), stores=stores)
    early = background(deploy(workflow).submit, turn("early", "look"))
    gate.wait_for(1)
    other = deploy(workflow)
    other.forget("c1")
    other = crash(other, turn("late", "look"), event="tool_intent", when="after")
    gate.open()
    early.result()
    log = other.events("c1")
    assert [event["turn_id"] for event in log[:8]] == ["late"] * 8
    assert types(log)[7] == "turn_completed"


@on(*ENGINES)
def test_daily_limits_are_counted_in_the_store(deploy, stores):
    clock, policies = ManualClock(), {"limits": {"tool_calls_per_day": {"look": 2}}}
    workflow = triggered({"id": "look", "kind": "constant"}, stores=stores, policies=policies)
    runtimes = [deploy(workflow, clock=clock) for _ in range(2)]

    def look(number, user="ada"):
        return runtimes[number % 2].submit(turn(f"t{number}", "look", user_id=user))["status"]

    assert [look(0), look(1), look(2), look(3, "bo")] == ["completed", "completed", "failed", "completed"]
    clock.advance(DAY_MS)
    assert look(4) == "completed"


@on(*ENGINES)
def test_the_model_sees_the_newest_exchanges_of_a_long_stored_conversation(deploy, stores):
    with deploy(PLAIN | {"stores": stores}) as earlier:
        earlier.submit_many(turn(f"t{number}", f"message {number}") for number in range(150))
    with ModelServer() as model:
        model.script("hello")
        context = {"compaction": "window", "max_items": 200}
        deploy(scripted([], stores=stores, context=context) | {"llm": model.llm("openai")}).submit(
            turn("last")
        )
    said = [message["content"] for message in model.asked[0].messages if message["role"] == "user"]
    assert said == [*(f"message {number}" for number in range(50, 150)), "hello"]


@on(*ENGINES)
@pytest.mark.parametrize("snapshot", ["NULL", "'{not json'"])
def test_a_lost_snapshot_is_rebuilt_from_the_log(deploy, stores, snapshot):
    with deploy(PLAIN | {"stores": stores}) as before:
        before.submit_many([turn("t1"), turn("t2", metadata={"event_time_ms": 7})])
    execute(stores, f"UPDATE agentic_heads SET snapshot = {snapshot}")
    runtime = deploy(PLAIN | {"stores": stores})
    assert runtime.submit(turn("t1"))["status"] == "duplicate"
    assert runtime.submit(turn("t3"))["state"] == {"turn_count": 3, "transcript_length": 6, "watermark_ms": 7}


def test_the_sample_of_format_1_is_read_and_carried_on(deploy, stores):
    execute(stores, SAMPLE.read_text(encoding="utf-8"))
    clock = ManualClock(500)
    runtime = deploy(SAMPLE_WORKFLOW | {"stores": stores}, clock=clock)
    assert runtime.submit(turn("t1"))["reply"] == '[main] look returned {"total": 42.5}'
    assert runtime.submit(turn("t3", "look", user_id="ada"))["error"]["class"] == "policy"
    (entry,) = runtime.pending()
    assert runtime.resume("c1", "t2", entry["options"][0]["payload"])["reply"] == "[main] pay returned paid"
    (recovered,) = runtime.recover()
    assert (recovered["conversation_id"], recovered["turn_id"]) == ("50% \0", "t" * 300)
    assert runtime.facts("ada") == {"city": "Tromsø"}
    clock.advance(500)
    eventually(lambda: "timer_fired" in types(runtime.events("c1")))


def tables_of(database):
    rows = database.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
    return sorted(re.sub(r"\s", "", sql) for (sql,) in rows)


@on(*ENGINES)
def test_a_new_file_has_the_tables_that_the_docs_give(deploy, tmp_path):
    deploy(PLAIN, store_dir=tmp_path).close()
    statements = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/storage.md").read_text("utf-8"), re.S)[0]
    with (
        closing(sqlite3.connect(tmp_path / "agentic.db")) as made,
        closing(sqlite3.connect(":memory:")) as given,
    ):
        given.executescript(re.sub(r"(?<!PRIMARY) KEY\b", " TEXT", statements))
        assert tables_of(made) == tables_of(given)
        assert made.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@on(*ENGINES)
def test_a_stored_turn_takes_under_1300_bytes(deploy, tmp_path):
    with deploy(
        triggered({"id": "balance", "kind": "constant", "value": 42.5}), store_dir=tmp_path
    ) as runtime:
        texts = ["what is my balance?", "I forgot my password", "hello there", "I want a refund"]
        runtime.submit_many(turn(f"t{n}", texts[n // 200 % 4], f"c{n % 200}") for n in range(2000))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) / 2000 < 1300


@on(*ENGINES)
def test_postgres_reads_no_earlier_turn_to_run_a_new_one(deploy, postgres):
    import psycopg

    settings = postgres.settings()
    with deploy(PLAIN | {"stores": {"conversation": settings}}) as runtime:
        runtime.submit_many(turn(f"t{number}") for number in range(100))
    counts = """SELECT n_tup_ins, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
        WHERE schemaname = %s AND relname = 'agentic_segments' AND n_tup_ins >= 100"""
    with psycopg.connect(postgres.url, autocommit=True) as database:
        assert eventually(lambda: database.execute(counts, [settings["schema"]]).fetchone()) == (100, 0)


@on(*ENGINES)
def test_runtimes_that_start_together_on_an_empty_store_all_come_up(deploy, background, stores):
    starts = [background(deploy, PLAIN | {"stores": stores}) for _ in range(4)]
    results = [started.result().submit(turn(f"t{at}")) for at, started in enumerate(starts)]
    assert results[-1]["state"]["turn_count"] == 4


@on(*ENGINES)
def test_a_postgres_address_may_be_in_jdbc_form_with_variables(deploy, postgres, monkeypatch):
    monkeypatch.setenv("AGENT_DB_PORT", str(postgres.port))
    schema = 'Odd "name" 100%; ' + postgres.settings()["schema"]
    jdbc = {"jdbc_url": "jdbc:postgresql://127.0.0.1:${AGENT_DB_PORT}/postgres", "user": "agentic"}
    for address, status in ((jdbc, "completed"), ({"url": postgres.url}, "duplicate")):
        runtime = deploy(PLAIN | {"stores": {"effects": {"kind": "postgres", "schema": schema, **address}}})
        assert runtime.submit(turn("t1"))["status"] == status


def test_one_sqlite_file_is_never_open_through_both_libraries(tmp_path):
    require(len(chosen(*ENGINES)) == 2, "both engines")
    with start("local-jvm", PLAIN, store_dir=tmp_path), pytest.raises(StoreError, match="close the other"):
        start("local", PLAIN, store_dir=tmp_path)
    start("local", PLAIN, store_dir=tmp_path).close()
