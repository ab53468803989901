from __future__ import annotations

from datetime import timedelta

import pytest

from agentic.errors import ValidationError
from agentic_flink import Agent, channel, corpus, embedding, inference, ingest, jclass, memory, retrieve, web
from agentic_flink.live import LiveJob
from tests.support.knowledge import MINILM, SST2
from tests.support.model_server import closed_port_url

SEEDS = channel.static_seed(["aaa", {"id": "bees", "text": "bbb"}])
SETUP = inference.InferenceSetup("tone", SST2)


def builder(**settings):
    agent = Agent.builder().with_id("a").with_system_prompt("Help.")
    for name, value in settings.items():
        getattr(agent, f"with_{name}")(*value if isinstance(value, tuple) else (value,))
    return agent


def test_an_agent_retrieves_its_seeds_with_its_embedder(deploy, server):
    server.embed = lambda text: [text.count("a"), text.count("b")]
    server.respond = lambda asked: "Found."
    agent = builder(
        chat_connection=server.llm(),
        memory_channel=SEEDS,
        vector_memory=memory.flink_state_hnsw(2, m=8),
        embedding_connection=embedding.ollama_embedding(server.url),
        embedding_setup=embedding.EmbeddingSetup("letters", 2),
    ).build()
    result = deploy(agent.to_spec()).submit({"conversation_id": "c", "turn_id": "t", "text": "b"})
    assert [e["payload"]["ids"] for e in result["events"] if e["type"] == "retrieved"] == [
        ["bees#0", "seed-0#0"]
    ]
    assert server.asked[0].body["model"] == "letters"
    assert "bbb" in str(server.asked[-1].body)


def test_short_term_memory_sets_the_state_ttl():
    by_memory = builder(short_term_memory=memory.flink_state_short_term(timedelta(hours=1)))
    by_ttl = builder(short_term_ttl=timedelta(hours=1))
    documents = [agent.build().to_spec().document for agent in (by_memory, by_ttl, builder())]
    assert documents[0] == documents[1] != documents[2]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"vector_memory": memory.flink_state_hnsw(8)}, "with_vector_memory: would have no effect"),
        (
            {"embedding_connection": embedding.djl_embedding(MINILM)},
            "with_embedding_connection: would have no effect",
        ),
        ({"memory_channel": channel.webhook(8080, "/", str)}, "reads only a static_seed"),
        (
            {"vector_memory": corpus.broadcast("kb", memory.flink_state_hnsw(8))},
            "cannot read another job's state",
        ),
        (
            {"memory_channel": SEEDS, "vector_memory": memory.flink_state_brute_force(8, max_items=1)},
            "raise max_items",
        ),
        (
            {"inference_connection": ("idle", inference.djl_classification(SST2))},
            "'idle' would have no effect",
        ),
        ({"guardrail": inference.classifier_guardrail("g", "sst", SETUP, ["x"])}, "needs one named 'sst'"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused_at_build(settings, words):
    with pytest.raises(ValidationError, match=words):
        builder(**settings).build()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: memory.flink_state_hnsw(0), "dimension: expected a whole number"),
        (lambda: memory.flink_state_brute_force(8, "cosin"), "did you mean cosine"),
        (lambda: ingest.recursive_chunker(10, 10), "overlap: expected a whole number from 0 to 9"),
        (lambda: corpus.external("kb", "qdrant", {}, 8), "'qdrant' is not offered"),
        (
            lambda: corpus.external("kb", "pgvector", {"url": "x", "pasword": "y"}, 8),
            "backend_config.pasword",
        ),
        (lambda: inference.InferenceSetup("m", SST2, device="cuda"), "'cuda' is not offered"),
        (
            lambda: inference.inference_tool("t", "d", inference.djl_classification(MINILM), SETUP),
            "name one model",
        ),
        (lambda: web.options(fetch_timeout=15), "expected a timedelta"),
        (lambda: channel.static_seed([object()]), "must be text, a dataclass or JSON"),
    ],
)
def test_a_bad_argument_is_named(make, words):
    with pytest.raises(ValidationError, match=words):
        make()


def test_every_wrapper_gives_its_java_object(models):
    seeds, opts, vectors = channel.static_seed([1, 2]), web.options(max_depth=2), memory.flink_state_hnsw(8)
    connection = inference.djl_classification(SST2)
    assert memory.flink_state_short_term(timedelta(seconds=5))._to_java().getTimeToLive().toSeconds() == 5
    assert not memory.flink_state_short_term()._to_java().isEnabled()
    assert vectors._to_java().search([0.0] * 8, 1).isEmpty()
    assert embedding.EmbeddingSetup("m", 8)._to_java().get("dim") == 8
    assert str(embedding.ollama_embedding(closed_port_url())._to_java().identity()).startswith(
        closed_port_url()
    )
    assert len(inference.djl_embedding(MINILM)._to_java().embed("hello")) == 384
    assert SETUP._to_java().get("model") == SST2
    assert list(connection._to_java().warmUp()) == ["NEGATIVE", "POSITIVE"]
    assert (
        inference.classifier_guardrail("g", connection, SETUP, "NEGATIVE")._to_java().label("Awful.").score()
        > 0.9
    )
    assert corpus.single_operator("kb", vectors)._to_java().name() == "kb"
    assert seeds._to_java().type() == jclass("java.lang.Long").class_
    assert opts._to_java().maxPageBytes() == 10 * 2**20 and opts._to_java().timeoutMs() == 15_000
    assert web.crawler_core(seeds, opts=opts)._to_java().maxDepth() == 2
    assert dict(web.url_request("http://a.test/")._to_java()) == {
        "url": "http://a.test/",
        "source": "python",
        "depth": 0,
    }
    assert web.extract_links_tool()._to_java().getToolId() == "web_links"
    with LiveJob() as job:
        stream = seeds.open(job.env)
        assert ingest.pipeline_from(stream)._to_java() == retrieve.pipeline_from(stream)._to_java() == stream
