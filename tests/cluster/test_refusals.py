"""What `agentic deploy` refuses before it touches a cluster."""

from __future__ import annotations

import pytest

from agentic.errors import ValidationError
from agentic_flink.cluster import SessionRuntime
from tests.support.jobs import workflow
from tests.support.services import free_port

JAAS = 'org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="hunter2";'


def channel(direction="in", **config):
    config = {"bootstrap_servers": "127.0.0.1:9092", "topic": "turns", **config}
    return {"id": direction, "kind": "kafka", "direction": direction, "config": config}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (workflow(stores={"conversation": {"kind": "sqlite", "url": "state"}}), "a cluster cannot share"),
        (workflow(effect="non_idempotent"), "needs a durable store"),
        (workflow(tools=[{"id": "pay", "kind": "function"}]), "cannot run inside a Flink job graph"),
        (workflow(tools=[{"id": "pay", "kind": "remember"}]), "set stores.long_term to postgres"),
        (workflow(skills=[{"name": "vip", "facts": ["tier"]}]), "skills[vip].facts"),
        (workflow(channels=[{"id": "web", "kind": "webhook"}]), "kind=webhook is not offered"),
        (workflow(channels=[{"id": "in", "kind": "kafka"}]), "config.topic: this key is required"),
        (workflow(channels=[channel(topics="a")]), "config.topics: unknown key; did you mean topic?"),
        (workflow(channels=[channel(delivery="exactly-once")]), "has no effect with direction: in"),
        (workflow(channels=[channel("out", delivery="once")]), "expected at-least-once or exactly-once"),
        (workflow(channels=[channel(topic="a b")]), "is no topic name"),
        (workflow(channels=[channel(), channel("out")]), "the job also reads turns"),
        (workflow(channels=[channel(properties={"group.id": "g"})]), "the job sets this itself"),
        (workflow(channels=[channel(properties={"ssl.key.password": "hunter2"})]), "holds a secret"),
        (workflow(channels=[channel(properties={"sasl.jaas.config": JAAS})]), "holds a secret"),
    ],
)
def test_what_a_cluster_cannot_run_is_refused_by_name(agentic_deploy, tmp_path, document, message):
    status, _, complaint = agentic_deploy(document, "--export", tmp_path / "job.json")
    assert (status, (tmp_path / "job.json").exists()) == (2, False)
    assert message in complaint and "hunter2" not in complaint


def test_store_dir_is_refused(agentic_deploy, tmp_path):
    assert "cannot share" in agentic_deploy(workflow(), "--store-dir", tmp_path)[2]
    with pytest.raises(ValidationError, match="cannot share"):
        SessionRuntime("http://127.0.0.1:1", store_dir=tmp_path)


def test_a_wrong_address_gets_one_message(agentic_deploy, http):
    for url, message in [
        (f"http://127.0.0.1:{free_port()}", "cannot reach a Flink cluster"),
        (http.url, "does not answer like a JobManager"),
        (f"{http.url}/ok", "not a Flink JobManager"),
        ("ftp://127.0.0.1", "the URL of its JobManager"),
    ]:
        status, _, complaint = agentic_deploy(workflow(), "--cluster", url)
        assert status != 0 and message in complaint and len(complaint.splitlines()) == 1
