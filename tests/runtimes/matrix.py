"""The capability matrix, from fixture outcomes. `python -m tests.runtimes.matrix` writes it into the docs."""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path

from agentic.conformance.fixtures import Fixture, discover
from agentic.conformance.runner import FAIL, PASS, Outcome, run_fixture
from agentic.runtime.checks import CAPABILITIES
from tests.support.runtimes import ALL
from tests.support.services import ROOT, SHARED

PAGE = ROOT / "docs" / "capabilities.md"
SUITE = SHARED / "conformance"

_TABLE = re.compile(r"^\| Capability .*?\n(?!\|)", re.M | re.S)


@functools.cache
def fixtures() -> dict[Path, Fixture]:
    return {fixture.path: fixture for fixture in discover([SUITE])} if SUITE.is_dir() else {}


@functools.cache
def outcome_of(runtime: str, path: Path) -> Outcome:
    """Cached, so that the fixture tests and the matrix test share one run."""
    return run_fixture(fixtures()[path], runtime)


def proven(runtime: str) -> dict[str, str]:
    def verdict(capability: str) -> str:
        needing = [path for path, fixture in fixtures().items() if capability in fixture.requires]
        statuses = {outcome_of(runtime, path).status for path in needing}
        if FAIL in statuses:
            return "partial" if PASS in statuses else "unsupported"
        return "supported" if PASS in statuses else "not_tested"

    return {capability: verdict(capability) for capability in CAPABILITIES}


def published() -> dict[str, dict[str, str]]:
    """The columns on the page, by runtime."""
    table = _TABLE.findall(PAGE.read_text(encoding="utf-8"))[0]
    head, _, *rows = (
        [cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines()
    )
    return {name: {row[0]: row[at] for row in rows} for at, name in enumerate(head) if at}


def publish(columns: dict[str, dict[str, str]]) -> None:
    rows = [["Capability", *(f"`{name}`" for name in columns)], ["---"] * (len(columns) + 1)]
    rows += [[f"`{id_}`", *(column[id_] for column in columns.values())] for id_ in CAPABILITIES]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(_TABLE.sub(table, PAGE.read_text(encoding="utf-8"), count=1), encoding="utf-8")


if __name__ == "__main__":
    if not fixtures():
        sys.exit(f"there are no fixtures in {SUITE}")
    known = published() | {name: proven(name) for name in sys.argv[1:] or ALL}
    publish({name: known[name] for name in ALL if name in known})
