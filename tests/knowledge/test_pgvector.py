from __future__ import annotations

import psycopg
import pytest

from agentic.runtime import DeployWarning
from agentic_flink import Agent, corpus
from agentic_flink.live import LiveJob
from tests.knowledge.support import Library, ask, retrieved, workflow
from tests.support.runtimes import ALL, ENGINES, chosen, on, start

PASSAGES = {
    "fees": "cards cost ten",
    "hours": "we open at nine",
    "odd'; --": "nul \0 and 100% ? quotes '",
}


@pytest.fixture
def store(pgvector):
    return {**pgvector.settings(), "kind": "pgvector", "corpus": 'it\'s "ours"'}


def external(store):
    return corpus.external(store["corpus"], "pgvector", {key: store[key] for key in ("url", "schema")}, 256)


@on(*ALL)
def test_a_workflow_finds_what_a_running_job_has_just_ingested(deploy, store, jvm):
    with LiveJob() as job:
        library = Library(job, external(store))
        runtime = deploy(workflow(vector_store=store))
        assert retrieved(runtime, "ferry") == []
        library.put("ferry", "The ferry leaves at six.\n\nDogs travel free on deck.")
        assert ask(runtime, "do dogs travel")["reply"] == "[help] Dogs travel free on deck."
        assert library.put("ferry", "The ferry leaves at seven.") == {"source_id": "ferry", "chunks": 1}
        assert retrieved(runtime, "do dogs travel") == ["ferry#0"]
        assert library.texts("ferry") == ["The ferry leaves at seven."]


@pytest.mark.parametrize("order", [ENGINES, ENGINES[::-1]])
def test_a_deploy_replaces_the_passages_that_either_engine_wrote(store, order):
    first, second = chosen(*order)[0], chosen(*order)[-1]
    with start(first, workflow(PASSAGES, vector_store=store)) as runtime:
        assert retrieved(runtime, "quotes")[0] == "odd'; --"
        start(second, workflow({"fees": "cards cost twelve"}, vector_store=store)).close()
        assert retrieved(runtime, "cards") == ["fees"]
        assert ask(runtime, "cards cost")["reply"] == "[help] cards cost twelve"


@on(*ENGINES)
def test_pgvector_ranks_as_memory_does(deploy, store):
    in_postgres, in_memory = deploy(workflow(PASSAGES, vector_store=store)), deploy(workflow(PASSAGES))
    for query in ("cards at nine", "open", ""):
        assert retrieved(in_postgres, query) == retrieved(in_memory, query)


@on(*ENGINES)
def test_a_missing_corpus_is_named_and_used_once_it_exists(deploy, store):
    with pytest.warns(DeployWarning, match="there is no corpus"):
        runtime = deploy(workflow(vector_store=store))
    assert "there is no corpus 'it's" in ask(runtime, "cards")["error"]["message"]
    deploy(workflow(PASSAGES, vector_store=store))
    assert retrieved(runtime, "cards")[0] == "fees"


@on(*ENGINES)
def test_another_dimension_or_a_newer_format_is_refused(deploy, store):
    deploy(workflow(PASSAGES, vector_store=store))
    with pytest.warns(DeployWarning, match="has 256 dimensions, but the embedder gives 64"):
        deploy(workflow(PASSAGES, dim=64, vector_store=store))
    with psycopg.connect(store["url"]) as db:
        db.execute(f"UPDATE {store['schema']}.agentic_corpora SET version = 2")
    with pytest.warns(DeployWarning, match="has a newer format"):
        deploy(workflow(PASSAGES, vector_store=store))


@on(*ENGINES)
def test_searches_fail_while_postgres_is_down_and_then_recover(deploy, store, pgvector):
    busy, idle = (deploy(workflow(PASSAGES, vector_store=store)) for _ in range(2))
    pgvector.stop()
    try:
        assert ask(busy, "cards")["error"]["class"] == "transient"
    finally:
        pgvector.start()
    assert retrieved(busy, "cards")[0] == retrieved(idle, "cards")[0] == "fees"


def test_a_built_agent_reads_an_external_corpus(store, server, jvm):
    start("local", workflow(PASSAGES, vector_store=store)).close()
    server.script("At nine.")
    builder = Agent.builder().with_id("a").with_system_prompt("Help.").with_chat_connection(server.llm())
    assert builder.with_vector_memory(external(store)).build().run("when do you open")["reply"] == "At nine."
    assert "we open at nine" in str(server.asked[0].body)
