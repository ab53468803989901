"""The README and the manual say only what is true: their code runs, and their links lead somewhere.

A `python` block runs alone, as from the repository root, and an `output` block after it is what it prints.
A `yaml` block is a workflow, or top-level keys of one. `<!-- needs: WHAT -->` before either exempts it.
"""

import re
import shlex
import subprocess
import sys
from typing import NamedTuple

import pytest

from agentic import cli, load
from tests.support.services import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(
    r"^(?P<exempt>[ ]*<!-- needs: .+ -->\n)?"
    r"(?P<indent>[ ]*)```(?P<language>\w*)\n(?P<text>(?s:.*?))^(?P=indent)```$",
    re.M,
)


class Block(NamedTuple):
    text: str
    output: str | None


def blocks(*languages):
    for page in PAGES:
        source = page.read_text("utf-8")
        fences = list(FENCE.finditer(source))
        for fence, following in zip(fences, [*fences[1:], None], strict=False):
            if fence["language"] in languages and not fence["exempt"]:
                output = following["text"] if following and following["language"] == "output" else None
                text = re.sub(f"(?m)^{fence['indent']}", "", fence["text"])
                line = source.count("\n", 0, fence.start()) + 1
                yield pytest.param(Block(text, output), id=f"{page.name}:{line}")


@pytest.fixture
def checkout(tmp_path):
    """Looks like the repository root, but keeps what an example writes out of it."""
    for name in ("examples", "docs", "README.md"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.mark.parametrize("block", list(blocks("python")))
def test_python_runs_and_prints_what_the_page_says(block, checkout):
    (checkout / "example.py").write_text(block.text, "utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=checkout, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert block.output in (None, done.stdout), done.stdout


@pytest.mark.parametrize("block", list(blocks("yaml")))
def test_yaml_is_a_valid_workflow(block, checkout):
    rest = "" if re.search(r"^agent:", block.text, re.M) else "agent: {paths: {main: {}}}\n"
    (checkout / "example.yaml").write_text(block.text + rest, "utf-8")
    assert load(checkout / "example.yaml").notes == []


def test_every_agentic_command_shown_is_one_that_the_program_takes():
    shown = [
        shlex.split(re.split(r" [|>&] ?", line)[0], comments=True)
        for param in blocks("bash", "sh", "console")
        for line in re.findall(r"^(?:\$ )?agentic (\w.*)", param.values[0].text.replace("\\\n", " "), re.M)
    ]
    assert shown
    for command, *arguments in shown:
        assert cli.parse(command, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
