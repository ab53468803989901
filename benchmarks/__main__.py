"""Run the measurements, each in a fresh process, and print their tables.

python -m benchmarks                                 everything
python -m benchmarks throughput local langgraph      only these measures and contenders
python -m benchmarks --publish                       everything, written into docs/performance.md
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import chart, report
from benchmarks.contenders import RUNTIMES
from benchmarks.report import Case, Results

ROOT = Path(__file__).parents[1]
PATIENCE_S = 1800
ROUNDS = 5
#: The measures that are repeated, each with how to choose between two figures.
BETTER: dict[str, Callable[[float, float], float]] = {"throughput": max, "first_reply": min}

ENVIRONMENT = {
    **os.environ,
    # None of the peers may report to its makers while it is timed.
    **dict.fromkeys(("LANGSMITH_TRACING", "MEM0_TELEMETRY", "ANONYMIZED_TELEMETRY"), "false"),
    # Without cached bytecode, a start would mostly time Python's compiler.
    "PYTHONDONTWRITEBYTECODE": "",
}


def cases(measure: str, store: str, *names: str) -> list[Case]:
    return [Case(measure, name, store) for name in names]


CASES = [
    *cases("throughput", "memory", *RUNTIMES, "langgraph", "langgraph-exit", "flink-agents"),
    *cases("throughput", "sqlite", *RUNTIMES, "langgraph", "langgraph-exit", "dbos"),
    *cases("first_reply", "memory", *RUNTIMES, "langgraph", "flink-agents"),
    *cases("first_reply", "sqlite", "dbos"),
    *cases("waiting", "memory", *RUNTIMES, "langgraph-exit", "flink-agents"),
    *cases("long_conversation", "sqlite", *RUNTIMES),
    *cases("million", "sqlite", *RUNTIMES),
]


def run(case: Case, python: str) -> dict[str, float]:
    command, started = [python, "-m", "benchmarks.measure", *case], time.time()
    done = subprocess.run(
        command, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE_S
    )
    if done.returncode:
        sys.exit(f"{' '.join(case)} failed:\n{done.stderr}")
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return {"seconds": figures["replied_at"] - started} if case.measure == "first_reply" else figures


def measure(case: Case, python: str) -> dict[str, float]:
    started = time.monotonic()
    figures = run(case, python)
    shown = ", ".join(f"{name} {value:.6g}" for name, value in figures.items())
    print(f"{' '.join(case)}: {shown} ({time.monotonic() - started:.0f} s)", file=sys.stderr)
    return figures


def best_of_rounds(timed: list[Case], python_for: Callable[[Case], str]) -> Results:
    """A shared machine has slow minutes. Rounds spread a contender's tries, so none is caught by one."""
    results = {case: measure(case, python_for(case)) for case in timed}
    for case in [case for case in timed if case.measure in BETTER] * (ROUNDS - 1):
        again, better = measure(case, python_for(case)), BETTER[case.measure]
        results[case] = {name: better(value, again[name]) for name, value in results[case].items()}
    return results


def chosen(words: list[str], with_flink_agents: bool) -> list[Case]:
    """Words of one kind are alternatives; a kind that is not named is not narrowed."""
    selected = [case for case in CASES if with_flink_agents or case.name != "flink-agents"]
    for known in map(set, zip(*CASES, strict=True)):
        if named := known.intersection(words):
            selected = [case for case in selected if named.intersection(case)]
    return selected


def main() -> None:
    known = sorted({word for case in CASES for word in case})
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Agentic Flink and its peers.")
    parser.add_argument("words", nargs="*", metavar="WORD", help=f"narrow the run: {', '.join(known)}")
    parser.add_argument("--flink-agents", metavar="PYTHON", help="an interpreter that has Flink Agents")
    parser.add_argument("--publish", action="store_true", help="rewrite the figures and the chart in docs/")
    args = parser.parse_args()
    if unknown := set(args.words).difference(known):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if args.publish and args.words:
        parser.error("--publish needs a whole run")
    if not (selected := chosen(args.words, bool(args.flink_agents))):
        parser.error("no measurement fits those words; flink-agents also needs --flink-agents")
    pythons = {"flink-agents": args.flink_agents and os.path.abspath(args.flink_agents)}
    machine = report.machine()
    timed = [case for case in selected if case.measure != "million"]
    results = best_of_rounds(timed, lambda case: pythons.get(case.name, sys.executable))
    with ThreadPoolExecutor() as pool:  # These measure memory, so they may share the cores.
        untimed = {case: pool.submit(measure, case, sys.executable) for case in selected if case not in timed}
        results |= {case: figures.result() for case, figures in untimed.items()}
    sections = report.sections(results, machine)
    print("\n\n".join(text for text in sections.values() if text))
    if args.publish:
        page = ROOT / "docs" / "performance.md"
        sections["throughput"] = f"![{chart.TITLE}](performance.svg)\n\n{sections['throughput']}"
        page.write_text(report.filled(page.read_text(encoding="utf-8"), sections), encoding="utf-8")
        page.with_suffix(".svg").write_text(chart.svg(results), encoding="utf-8")


if __name__ == "__main__":
    main()
