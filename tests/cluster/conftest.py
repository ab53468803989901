from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from agentic import cli
from tests.cluster.size import IS_LARGE
from tests.support.flink_cluster import FlinkCluster
from tests.support.kafka import Kafka


@pytest.fixture(scope="package")
def started_cluster(tmp_path_factory: pytest.TempPathFactory, kafka: Kafka) -> Iterator[FlinkCluster]:
    folder, secrets = tmp_path_factory.mktemp("flink"), {"KAFKA_PASSWORD": kafka.password}
    with FlinkCluster(folder, secrets, quick_jvm=not IS_LARGE) as cluster:
        yield cluster


@pytest.fixture
def cluster(started_cluster: FlinkCluster) -> Iterator[FlinkCluster]:
    yield started_cluster
    started_cluster.cancel_jobs()


@pytest.fixture
def agentic_deploy(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> Callable[..., tuple[int, Any, str]]:
    """Runs the command on a workflow, and gives its exit status, its output as JSON and its stderr."""

    def run(workflow: dict[str, Any], *arguments: object) -> tuple[int, Any, str]:
        file = tmp_path / "workflow.json"
        file.write_text(json.dumps(workflow))
        status = cli.main(["deploy", str(file), *map(str, arguments)])
        printed = capsys.readouterr()
        return status, json.loads(printed.out or "null"), printed.err

    return run
