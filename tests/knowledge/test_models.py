from __future__ import annotations

import subprocess
import sys
import uuid

import pytest

from agentic.errors import CapabilityError, ValidationError
from agentic_flink import Agent, channel, corpus, jclass, memory
from agentic_flink.embedding import EmbeddingConnection, djl_embedding
from agentic_flink.inference import InferenceSetup, classifier_guardrail, djl_classification, inference_tool
from agentic_flink.live import LiveJob
from tests.knowledge.support import Served, ask, fill, redirect, search
from tests.support.knowledge import CROSS_ENCODER, MINILM, SST2, folder_of
from tests.support.runtimes import on

pytestmark = pytest.mark.usefixtures("models")

RUDE, KIND = "This service is terrible and I hate it.", "Thank you, that was wonderful!"


def model(uri, **settings):
    return djl_classification(uri), InferenceSetup("label", uri, **settings)


def agent(*script):
    builder = Agent.builder().with_id("a").with_system_prompt("Help.")
    return builder.with_chat_connection({"provider": "stub", "script": list(script)})


def guarded(**guardrail):
    rail = {"kind": "classifier", "model": SST2, "blocked": ["NEGATIVE"], **guardrail}
    return {"agent": {"paths": {"help": {}}}, "guardrails": [rail]}


@on("local-jvm", "flink-jvm")
def test_a_real_classifier_blocks_a_turn(deploy):
    rail = classifier_guardrail("tone", *model(SST2, warmup_inputs=["hello"]), {"negative"})
    runtime = deploy(agent({"text": "Glad to help."}).with_guardrail(rail).build().to_spec())
    blocked = ask(runtime, RUDE)
    assert (blocked["status"], blocked["error"]["class"]) == ("rejected", "guardrail")
    assert ask(runtime, KIND)["reply"] == "Glad to help."


def test_a_named_connection_checks_only_the_output():
    connection, setup = model(SST2)
    rail = classifier_guardrail("tone", "sst", setup, ["NEGATIVE"], check_input=False, check_output=True)
    for reply, status in ((RUDE, "rejected"), (KIND, "completed")):
        built = (
            agent({"text": reply}).with_inference_connection("sst", connection).with_guardrail(rail).build()
        )
        assert built.run(RUDE)["status"] == status


@on("local-jvm")
def test_a_real_classifier_routes_a_turn(deploy):
    router = {"kind": "classifier", "model": str(folder_of(SST2)), "default": "POSITIVE"}
    runtime = deploy({"agent": {"router": router, "paths": {"POSITIVE": {}, "NEGATIVE": {}}}})
    assert [ask(runtime, text)["path"] for text in (RUDE, KIND)] == ["NEGATIVE", "POSITIVE"]


@on("local-jvm")
def test_a_wrong_label_or_model_is_refused_at_deploy(deploy, tmp_path):
    with pytest.raises(ValidationError, match="has no label toxic; its labels are NEGATIVE, POSITIVE"):
        deploy(guarded(blocked=["toxic"]))
    with pytest.raises(ValidationError, match=r"has no config\.json"):
        deploy(guarded(model=str(tmp_path)))


@on("local")
def test_local_refuses_a_model_classifier_by_name(deploy):
    with pytest.raises(CapabilityError, match="runs models in the JVM"):
        deploy(guarded())


@on("local-jvm")
def test_missing_libraries_name_the_command_that_gets_them(deploy, monkeypatch, tmp_path):
    monkeypatch.setenv("AGENTIC_CACHE_DIR", str(tmp_path / "empty"))
    for attempt in (lambda: deploy(guarded()), djl_embedding(MINILM)._to_java):
        with pytest.raises(ValidationError, match="run `agentic doctor --fetch`"):
            attempt()


def test_inference_tools_label_and_score():
    tone = inference_tool("tone", "Judge the tone.", *model(SST2))
    calling = agent({"tool": "tone", "args": {"text": RUDE}}, {"text": "ok"}).with_tools(tone)
    assert calling.build().run("hi")["tool_calls"][0]["result"]["label"] == "NEGATIVE"
    scorer = inference_tool("fit", "Score.", *model(CROSS_ENCODER), kind="scorer")._to_java()
    arguments = (
        jclass("java.util.Map").of("query", "When does it sail?", "text", t)
        for t in ("It sails at six.", KIND)
    )
    relevant, irrelevant = (scorer.execute(given).get()["score"] for given in arguments)
    assert relevant > 0 > irrelevant


def test_a_batch_gives_the_vectors_of_its_texts_one_by_one():
    texts = ["short", "a longer text, which pads the others", "", "nul \0 😀", "word " * 2000]
    single = djl_embedding(folder_of(MINILM))._to_java()
    batched = EmbeddingConnection({"provider": "djl", "model": MINILM, "inference": {"max_batch_size": 4}})
    for text, vector in zip(
        texts, batched._to_java().embed(jclass("java.util.ArrayList")(texts)), strict=True
    ):
        assert list(vector) == pytest.approx(list(single.embed(text)), abs=1e-4)


def test_a_cross_encoder_reorders_the_citations():
    knowledge = corpus.single_operator("kb", memory.flink_state_brute_force(256))
    with LiveJob() as job:
        fill(
            job,
            channel.static_seed(["How much does a question weigh?", "One ticket costs four euros."]),
            knowledge,
        )
        cited = search(job, channel.static_seed(["How much does a ticket cost?"]), knowledge)
        plain, reranked = (
            job.collect(cited.answer()),
            job.collect(cited.rerank(*model(CROSS_ENCODER, max_batch_size=2)).answer()),
        )
        job.start()
        assert next(plain)["answer"].startswith("[1] How much")
        assert next(reranked)["answer"].startswith("[1] One ticket")


def test_a_model_is_downloaded_once_and_the_token_goes_to_the_hub_alone(site, other_site, cache, monkeypatch):
    name = f"owner/{uuid.uuid4()}"
    for file in (path for path in folder_of(MINILM).rglob("*") if path.is_file()):
        path = f"/{name}/resolve/main/{file.relative_to(folder_of(MINILM))}"
        site.pages[path], other_site.pages[path] = redirect(other_site.url + path), Served(file.read_bytes())
    (cache / "models").unlink()
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    monkeypatch.setenv("HF_TOKEN", "hf-token")
    for uri in (name, f"djl://ai.djl.huggingface.pytorch/{name}"):
        assert len(djl_embedding(uri)._to_java().embed("hello")) == 384
    assert len(site.asked) == len(set(site.asked))
    assert (site.header("Authorization"), other_site.header("Authorization")) == ({"Bearer hf-token"}, {None})


def example(name):
    done = subprocess.run(
        [sys.executable, "-m", f"agentic_flink.examples.{name}"], capture_output=True, text=True, timeout=170
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_rag_example_answers_with_citations():
    output = example("rag")
    assert "Q: How long does delivery take?\nA: [1] Parcels leave" in output
    assert "Sources: [1] warranty" in output


def test_the_live_research_example_finds_a_new_page_also_after_a_restart():
    before, during, after = example("live_research").split("Q: Can I bring my dog?\n")[1:]
    assert "Pets are welcome" not in before
    assert during.startswith("A: [1] Pets are welcome") and after.startswith("A: [1] Pets are welcome")
