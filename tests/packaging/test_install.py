"""The distribution as a stranger gets it: built from a git URL, and installed far from any checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.services import ROOT, require, shared

pytestmark = pytest.mark.timeout(1200)

JAR = "agentic_flink/_jars/agentic-flink.jar"
# Nothing of this process's may stand in for what the install should bring.
CLEAN = {
    name: value for name, value in os.environ.items() if not name.startswith(("AGENTIC_", "FLINK_", "PYTHON"))
}


def call(*command, check=True, env=CLEAN, **options):
    done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


class Venv:
    def __init__(self, folder):
        self.folder = folder
        call(sys.executable, "-m", "venv", "--without-pip", folder)

    def install(self, *requirements, **options):
        pip = (sys.executable, "-m", "pip", "--python", self.folder / "bin" / "python")
        return call(*pip, "install", "--no-compile", *requirements, **options)

    def run(self, program, *arguments, **options):
        return call(self.folder / "bin" / program, *arguments, cwd=self.folder, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit. Building in the checkout would replace a jar that is in use."""
    require((ROOT / ".git").exists(), "a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    for name in call(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=",
        "commit",
        "--no-gpg-sign",
        "-m",
        "Snapshot",
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """pip installs from a git URL by building this wheel, so one Maven build serves both."""
    require(shutil.which("mvn"), "Maven")
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, f"git+{repository.as_uri()}")
    [built] = folder.glob("*.whl")
    return built


def test_the_wheel_holds_the_three_packages_and_the_jar_in_under_100_mb(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {
        "agentic",
        "agentic_flink",
        "agentic_pyflink",
    }
    assert JAR in names
    assert wheel.stat().st_size < 100_000_000


def test_the_base_install_runs_the_jvm_engine_and_the_flink_extra_is_all_that_flink_needs(wheel, tmp_path):
    venv = Venv(tmp_path)
    turn = ("run", shared("workflows", "banking.yaml"), "--text", "How do I dispute a charge?", "--runtime")
    venv.install(wheel)
    assert (
        "turn completed on local-jvm" in venv.run("python", "-m", "agentic_flink.examples.quickstart").stdout
    )
    for runtime, extra in (("flink-jvm", "[flink]"), ("pyflink", "[pyflink]")):
        refused = venv.run("agentic", *turn, runtime, check=False)
        assert (refused.returncode, extra in refused.stderr, "Traceback" in refused.stderr) == (
            2,
            True,
            False,
        )

    venv.install(f"{wheel}[flink]")
    installed = [path.name.split("-")[0] for path in tmp_path.glob("lib/*/site-packages/*.dist-info")]
    assert [name for name in installed if name.startswith("apache")] == ["apache_flink_libraries"]
    done = venv.run("agentic", *turn, "flink-jvm")
    result = json.loads(done.stdout)
    assert (result["status"], result["path"], done.stderr) == ("completed", "payments", "")


def test_with_no_jdk_it_installs_says_so_and_runs_locally(repository, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("git", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    no_java = {**{name: value for name, value in CLEAN.items() if name != "JAVA_HOME"}, "PATH": str(tools)}
    venv = Venv(tmp_path / "venv")
    installed = venv.install("--verbose", f"git+{repository.as_uri()}", env=no_java)
    assert "built with no jars" in installed.stdout + installed.stderr

    turn = ("run", ROOT / "examples" / "support.yaml", "--text", "balance")
    assert json.loads(venv.run("agentic", *turn, env=no_java).stdout)["status"] == "completed"
    refused = venv.run("agentic", *turn, "--runtime", "local-jvm", env=no_java, check=False)
    assert refused.returncode == 2
    assert "apt-get install openjdk" in refused.stderr
    report = json.loads(venv.run("agentic", "doctor", env=no_java).stdout)
    assert [name for name, check in report["checks"].items() if check["ok"] and name != "inference"] == [
        "python"
    ]


def test_the_source_distribution_has_what_building_the_jar_needs(repository, tmp_path):
    call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=repository)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    needed = call(
        "git", "ls-files", "mvnw", "hatch_build.py", "*pom.xml", "*/src/main/*", cwd=repository
    ).stdout.split()
    assert set(needed) <= packed
