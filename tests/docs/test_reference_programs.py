"""The programs of the public API reference, read in place, print exactly its lines and nothing else."""

import re
import subprocess
import sys

import pytest

from tests.support.runtimes import on
from tests.support.services import ROOT, shared

FOUR = ("local", "local-jvm", "flink-jvm", "pyflink")


@pytest.fixture
def reference(tmp_path):
    """Runs the program whose docstring names this file. Gives the process, and the text after the program."""
    text = shared("reference", "python-api.md").read_text("utf-8")
    (tmp_path / "spec" / "conformance").mkdir(parents=True)
    (tmp_path / "spec" / "conformance" / "v1").symlink_to(shared("conformance"))

    def reference(name, *argv):
        start = text.rindex('\n"""', 0, text.index(f"    python docs/snippets/python/{name}"))
        program, after = re.match(r"(.*?\nprint\([^\n]*\n)(.*)", text[start:], re.S).groups()
        (tmp_path / name).write_text(program, "utf-8")
        done = subprocess.run([sys.executable, name, *argv], cwd=tmp_path, capture_output=True, text=True)
        return done, after

    return reference


def assert_prints_its_line(done, after):
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == re.search(r"^\{.*\n", after, re.M)[0]


@on(*FOUR)
@pytest.mark.parametrize("name", ["high_level.py", "full_control.py"])
def test_a_workflow_file_runs_at_both_levels(reference, name, runtime_name):
    assert_prints_its_line(*reference(name, runtime_name))


@on("local", "local-jvm")
def test_a_built_workflow_calls_a_python_function(reference, runtime_name):
    assert_prints_its_line(*reference("builder_tools.py", runtime_name))


@on("flink-jvm", "pyflink")
def test_flink_refuses_a_python_function(reference, runtime_name):
    done, after = reference("builder_tools.py", runtime_name)
    error = re.search(r"^agentic\.errors.*\n.*\n", after, re.M)[0].replace("flink-jvm", runtime_name)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("Traceback") and done.stderr.endswith(error)


@on("pyflink")
def test_a_bounded_pyflink_job(reference, runtime_name):
    assert_prints_its_line(*reference("pyflink_bounded.py"))


@on("local-jvm")
def test_the_legacy_builder(reference, runtime_name):
    done, _ = reference("legacy_dsl.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, "calc-bot ['add'] 42\n", "")


@on("flink-jvm")
def test_the_demo_pays_once(runtime_name):
    done = subprocess.run([sys.executable, "examples/demo.py"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("the same replies") == 3
    assert "completed: [refunds] pay returned paid\n   Payments made: 1\n" in done.stdout
