from __future__ import annotations

import json
import random
import socket
from pathlib import Path

import pytest

from agentic.errors import RuntimeStateError, ValidationError
from agentic_flink import Agent, ChatSetup, channel, corpus, ingest, jclass, langchain4j_ollama, memory
from agentic_flink.embedding import EmbeddingSetup, ollama_embedding
from agentic_flink.live import LiveJob
from tests.knowledge.support import HASHING, Library, fill, post, search
from tests.support.model_server import Refuse, closed_port_url
from tests.support.services import free_port

pytestmark = pytest.mark.usefixtures("jvm")

SAVEPOINT = Path(__file__).with_name("savepoint-format-1")


def small(**settings):
    return corpus.single_operator("kb", memory.flink_state_brute_force(256, **settings))


def answers(documents, questions, knowledge, chat=(), parallelism=1, **settings):
    with LiveJob(parallelism) as job:
        found = job.collect(search(job, channel.static_seed(questions), knowledge, **settings).answer(*chat))
        settings.pop("k", None)
        fill(job, channel.static_seed(documents), knowledge, **settings)
        job.start()
        return list(found)


@pytest.mark.parametrize("kind", [corpus.single_operator, corpus.broadcast])
def test_a_corpus_stays_live_through_a_savepoint_and_a_rescale(kind, tmp_path):
    with LiveJob(parallelism=2) as job:
        library = Library(job, kind("kb", memory.flink_state_hnsw(256)))
        assert library.ask("ferry")["answer"] == "The corpus has no passages yet."
        receipt = library.put("ferry", "The ferry leaves at six.\n\nDogs travel free on deck.")
        assert receipt == {"source_id": "ferry", "chunks": 2}
        assert library.texts("dogs")[0] == library.texts("dogs")[0] == "Dogs travel free on deck."
        library.put("ferry", "The ferry leaves at seven.")
        library.put("bus", "The bus is late.")
        library.put("tram", "The tram is gone.")
        assert library.put("tram", "")["chunks"] == 0
        savepoint = job.stop(tmp_path)
    with LiveJob(parallelism=3, savepoint=savepoint) as job:
        library = Library(job, kind("kb", memory.flink_state_hnsw(256)))
        for _ in range(3):
            assert library.texts("ferry") == ["The ferry leaves at seven.", "The bus is late."]
        library.put("bus", "The bus is on time.")
        assert library.texts("bus") == ["The bus is on time.", "The ferry leaves at seven."]


def test_a_kept_savepoint_of_format_1_still_restores():
    with LiveJob(savepoint=SAVEPOINT) as job:
        library = Library(job, corpus.broadcast("kb", memory.flink_state_hnsw(16)))
        assert library.texts("the ferry leaves") == ["The ferry leaves at six.", "Dogs go free. Café 😀"]


def test_a_savepoint_of_another_dimension_is_refused():
    with LiveJob(savepoint=SAVEPOINT) as job, pytest.raises(RuntimeStateError, match="16"):
        Library(job, corpus.broadcast("kb", memory.flink_state_hnsw(32)))


def test_questions_wait_for_documents_that_will_end():
    documents = [{"id": n % 200, "text": f"note n{n % 200} version v{n // 200}"} for n in range(600)]
    knowledge = corpus.broadcast("kb", memory.flink_state_brute_force(4096))
    found = answers(documents, [{"id": 7, "question": "note n199 version"}], knowledge, parallelism=2, k=1)
    assert found == [
        {
            "id": 7,
            "question": "note n199 version",
            "citations": [
                {
                    "id": "199#0",
                    "source_id": "199",
                    "text": "note n199 version v2",
                    "score": pytest.approx(0.866, abs=1e-3),
                }
            ],
            "answer": "[1] note n199 version v2",
        }
    ]


def test_the_oldest_documents_make_room_and_the_receipt_says_so():
    with LiveJob() as job:
        library = Library(job, small(max_items=2))
        for name in ("a", "b", "a"):
            library.put(name, name)
        assert library.put("c", "c")["evicted"] == ["b"]
        assert "more than max_items (2)" in library.put("long", "word " * 40)["error"]
        assert library.texts("a") == ["a", "c"]


def test_bad_elements_are_reported_and_the_job_goes_on():
    with LiveJob() as job:
        library = Library(job, small())
        assert library.put("a", 7) == {"source_id": "a", "error": 'a document needs "text"'}
        assert "a question is text" in library.ask({"qestion": "typo", "route": "x"})["error"]
        library.put("a", "nul \0 and \ud800 survive")
        assert library.texts("{survive") == ["nul \0 and \ud800 survive"]


@pytest.mark.parametrize(
    ("similarity", "normalize", "best"),
    [("cosine", False, "aligned"), ("dot", False, "long"), ("l2", False, "near"), ("dot", True, "aligned")],
)
def test_the_similarity_decides_what_is_nearest(server, similarity, normalize, best):
    server.embed = {"query": [1, 0], "aligned": [3, 0], "long": [9, 9], "near": [1, 0.5]}.get
    knowledge = corpus.single_operator("kb", memory.flink_state_brute_force(2, similarity))
    model = {"embeddings": ollama_embedding(server.url), "setup": EmbeddingSetup("m", 2, normalize)}
    (found,) = answers(["aligned", "long", "near"], ["query"], knowledge, **model)
    assert found["citations"][0]["text"] == best


@pytest.mark.parametrize("similarity", ["cosine", "dot", "l2"])
def test_a_graph_forgets_replaced_chunks_and_finds_the_new(similarity):
    draw, chunk = random.Random(1), jclass("org.jagentic.knowledge.corpus.Chunk")
    graph = memory.flink_state_hnsw(8, beam_width=40, similarity=similarity)._to_java()
    exact = memory.flink_state_brute_force(8, similarity)._to_java()
    for n in range(2400):
        chunks = jclass("java.util.List").of(chunk(str(n), "", [draw.gauss(0, 1) for _ in range(8)]))
        for index in (graph, exact):
            index.replace(str(n % 1100), chunks)
    queries = [[draw.gauss(0, 1) for _ in range(8)] for _ in range(50)]
    found, best = (
        [{str(hit.id()) for hit in index.search(q, 10)} for q in queries] for index in (graph, exact)
    )
    assert min(int(id_) for ids in found for id_ in ids) >= 1300
    assert sum(len(a & b) for a, b in zip(found, best, strict=True)) >= 475


def test_a_model_answers_from_the_numbered_passages(server):
    server.script("At six [1].")
    chat = langchain4j_ollama(server.url), ChatSetup("scripted")
    assert answers(["The ferry leaves at six."], ["ferry?"], small(), chat)[0]["answer"] == "At six [1]."
    assert server.asked[0].messages[0]["content"] == "[1] The ferry leaves at six.\n\nQuestion: ferry?"


def test_the_passages_are_the_answer_while_the_model_is_down():
    (found,) = answers(["Six."], ["six?"], small(), (langchain4j_ollama(closed_port_url()), ChatSetup("m")))
    assert (found["answer"], "is unreachable" in found["model_error"]) == ("[1] Six.", True)


def test_a_short_outage_loses_no_document_and_a_wrong_key_fails_the_job(server):
    with LiveJob() as job:
        library = Library(job, corpus.single_operator("kb", memory.flink_state_brute_force(2)), server.llm())
        server.script(Refuse(503))
        assert library.put("a", "kept")["chunks"] == 1
        server.script(Refuse(503), Refuse(401))
        assert "is failing" in library.ask("anything")["error"]
        with pytest.raises(RuntimeStateError, match=r"the job failed: .* API key"):
            library.put("b", "refused")


def test_a_webhook_accepts_only_what_enters_the_stream():
    port = free_port()
    with LiveJob() as job:
        numbers = job.collect(channel.webhook(port, "in", "java.lang.Long").open(job.env))
        job.start()
        assert post(port, "1", "/other") == 404
        assert post(port, "1", "/in", "PUT") == 405
        assert post(port, "1", "/in", Origin="http://127.0.0.1") == 403
        assert [post(port, body, "/in") for body in ("", "one", "null", b"\xff")] == [400] * 4
        assert post(port, "\ufeff42", "/in") == 202
        assert next(numbers) == "42"


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, LiveJob() as job:
        job.collect(channel.webhook(taken.getsockname()[1], "/", str).open(job.env))
        with pytest.raises(RuntimeStateError, match=r"cannot listen on 127\.0\.0\.1"):
            job.start()


@pytest.mark.parametrize("kind", [channel.tool_invocation_in_jvm, channel.tool_invocation_side_output])
def test_an_agents_tool_calls_become_stream_elements(kind):
    notes = kind("note", str, lambda arguments: {"text": arguments["text"].upper()})
    model = {"provider": "stub", "script": [{"tool": "note", "args": {"text": "milk"}}, {"text": "Noted."}]}
    agent = (
        Agent.builder().with_id("a").with_system_prompt("Note.").with_chat_connection(model).with_tools(notes)
    )
    with LiveJob() as job:
        elements = job.collect(notes.open(job.env))
        job.start()
        assert agent.build().run("buy milk")["tool_calls"][0]["result"] == {"queued": True}
        assert next(elements) == {"text": "MILK"}


def test_a_compacted_topic_is_a_corpus(kafka):
    documents, questions, knowledge = kafka.topic(1), kafka.topic(1), small()
    kafka.send(
        documents, [("a", b"old news"), ("b", {"text": "gone soon"}), ("a", b"fresh news"), ("b", None)]
    )
    with LiveJob() as job:
        receipts = fill(job, channel.kafka_context(kafka.address, documents, "documents"), knowledge)
        found = job.collect(
            search(job, channel.kafka(kafka.address, questions, "questions", str), knowledge).answer()
        )
        job.start()
        assert [next(receipts)["chunks"] for _ in range(4)] == [1, 1, 1, 0]
        kafka.send(questions, [(None, b"news")])
        assert next(found)["answer"] == "[1] fresh news"


def test_the_pipelines_run_on_a_plain_flink_environment():
    loopback = dict.fromkeys(
        ("jobmanager.bind-host", "taskmanager.bind-host", "rest.bind-address"), "127.0.0.1"
    )
    settings = jclass("org.apache.flink.configuration.Configuration").fromMap(
        jclass("java.util.HashMap")(loopback)
    )
    env = jclass(
        "org.apache.flink.streaming.api.environment.StreamExecutionEnvironment"
    ).createLocalEnvironment(1, settings)
    chunked = ingest.pipeline_from(channel.static_seed([{"id": "a", "text": "b"}]).open(env)).chunk(
        ingest.recursive_chunker(9)
    )
    receipts = chunked.embed(HASHING).into(small()).executeAndCollect(1)
    assert json.loads(str(receipts[0])) == {"source_id": "a", "chunks": 1}


def test_mistakes_in_a_pipeline_are_named_before_it_starts(tmp_path):
    with LiveJob() as job:
        seeds = channel.static_seed(["a"])
        with pytest.raises(ValidationError, match=r"expected a stream, such as channel\.open"):
            ingest.pipeline_from(seeds)
        with pytest.raises(ValidationError, match=r"call chunk\(\) and embed\(\) first"):
            ingest.pipeline_from(seeds.open(job.env)).into(small())
        with pytest.raises(ValidationError, match="have 384 dimensions but the corpus has 256"):
            fill(job, seeds, small(), ollama_embedding(closed_port_url()), setup=EmbeddingSetup("m", 384))
    with pytest.raises(ValidationError, match="holds no savepoint"):
        LiveJob(savepoint=tmp_path)
