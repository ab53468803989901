"""The benchmark still runs, refuses a wrong reply, and can fill its page. Nothing here is timed."""

from __future__ import annotations

import re
from xml.etree import ElementTree

import pytest

from benchmarks import chart, measure, report, workload
from benchmarks.__main__ import CASES, chosen
from benchmarks.report import Case
from tests.support.services import ROOT

FIGURES = ("one_caller", "seconds", "cold_s", "warm_s", "turn_100_s", "turn_10000_s", "bytes_per_turn")


def test_the_workflow_gives_the_replies_that_the_peers_are_held_to(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("WARM_UP_S", "MEASURED_S"):
        monkeypatch.setattr(measure, name, 0.01)

    assert set(measure.throughput("local", None)) == {"submit_many", "one_caller"}


@pytest.mark.parametrize("replies", [["[general] something else"], []])
def test_a_wrong_or_missing_reply_stops_a_measurement(replies: list[str]) -> None:
    with pytest.raises((AssertionError, ValueError)):
        workload.check([workload.turn("c", 0)], replies)


def test_words_of_one_kind_are_alternatives_and_the_kinds_combine() -> None:
    assert chosen(["throughput", "sqlite", "local", "dbos"], with_flink_agents=False) == [
        Case("throughput", "local", "sqlite"),
        Case("throughput", "dbos", "sqlite"),
    ]


def test_a_whole_run_fills_every_table_of_the_page() -> None:
    results = {case: dict.fromkeys((*FIGURES, "peak_bytes"), 7.0) for case in CASES}
    sections = report.sections(results, "some machine")

    page = report.filled((ROOT / "docs" / "performance.md").read_text(encoding="utf-8"), sections)

    assert set(re.findall(r"<!-- figures: (\w+) -->", page)) == set(sections)
    assert all(text and text in page for text in sections.values())
    assert "DBOS" in "".join(ElementTree.fromstring(chart.svg(results)).itertext())
